# For scripts/e2e: a page on a cloud's volume, behind a cloud's balancer.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: web}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      volumes: [{name: pages, persistentVolumeClaim: {claimName: web}}]
      containers:
        - name: web
          image: IMAGE
          command: [sh, -c, 'echo served >/pages/index.html && exec httpd -f -p 8080 -h /pages']
          volumeMounts: [{name: pages, mountPath: /pages}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
