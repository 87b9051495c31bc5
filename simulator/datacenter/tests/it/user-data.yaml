#cloud-config
write_files:
  - path: /usr/local/bin/who-asks
    permissions: "0755"
    content: |
      #!/usr/bin/python3
      """Answers with its own name and the client's address. /healthz fails while /run/sick exists."""
      import os, socket, ssl, threading

      tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
      tls.load_cert_chain("/etc/who-asks.pem")

      def answer(client, address, port):
          try:
              with tls.wrap_socket(client, server_side=True) if port == 443 else client as client:
                  sick = client.recv(4096).startswith(b"GET /healthz ") and os.path.exists("/run/sick")
                  body = f"{socket.gethostname()} {address[0]}"
                  status = 500 if sick else 200
                  client.sendall(f"HTTP/1.0 {status} X\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
          except OSError:
              pass

      def serve(port):
          server = socket.create_server(("", port))
          while True:
              threading.Thread(target=answer, args=(*server.accept(), port)).start()

      for port in 443, 81, 80:
          threading.Thread(target=serve, args=(port,)).start()
  - path: /etc/systemd/system/who-asks.service
    content: |
      [Service]
      ExecStart=/usr/local/bin/who-asks
      [Install]
      WantedBy=multi-user.target
runcmd:
  - openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout /etc/who-asks.pem -out /etc/who-asks.pem
  - systemctl enable --now who-asks
  - echo once >>/root/first-boot
  - echo hello from user data
