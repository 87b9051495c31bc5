#cloud-config
write_files:
  - path: /usr/local/bin/target
    permissions: "0755"
    content: |
      #!/usr/bin/python3
      """Over TLS, is healthy while /run/healthy exists. In the clear, answers each line with its name."""
      import os, socket, socketserver, ssl, threading

      tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
      tls.load_cert_chain("/etc/target.pem")

      class Handler(socketserver.StreamRequestHandler):
          def handle(self):
              if self.request.recv(1, socket.MSG_PEEK) == b"\x16":
                  with tls.wrap_socket(self.request, server_side=True) as check:
                      good = check.recv(4096).startswith(b"GET /healthz ") and os.path.exists("/run/healthy")
                      check.sendall(b"HTTP/1.0 %d X\r\nContent-Length: 0\r\n\r\n" % (200 if good else 500))
              else:
                  for _ in self.rfile:
                      self.wfile.write(socket.gethostname().encode() + b"\n")

      class Server(socketserver.ThreadingTCPServer):
          allow_reuse_address = True

      threading.Thread(target=Server(("", 9345), Handler).serve_forever).start()
      Server(("", 8443), Handler).serve_forever()
  - path: /etc/systemd/system/target.service
    content: |
      [Service]
      ExecStart=/usr/local/bin/target
      [Install]
      WantedBy=multi-user.target
runcmd:
  - openssl req -x509 -newkey ed25519 -nodes -subj /CN=target -keyout /etc/target.pem -out /etc/target.pem
  - systemctl enable --now target
  - echo once >>/root/first-boot
  - echo hello from user data
