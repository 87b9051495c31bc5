kind: Config
zebra: [1, 1.5, true, null, {}, []]
apiVersion: v1
current-context: work
clusters:
- name: work
  cluster: {server: "https://work.example"}
contexts:
- name: work
  context: {cluster: work, user: "012345678901"}
users:
- name: "012345678901"
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: login
      env: null
      provideClusterInfo: yes
      args: ["yes", "n", "off", "~", "", "null", "0x1f", "0o7", "0b1", "1e3", "1_000", "1:30", ".inf",
        "2030-01-01", "a: b", " a #b ", "a\n b\n", "<<", "=", "-", "é\u0085\t", "+1", "1.", "-0x_1",
        1.2.3, 2030-01-01, BARE]
