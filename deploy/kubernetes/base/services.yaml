# Stored matrices and jobs belong to one replica, so this keeps each caller on one.
apiVersion: v1
kind: Service
metadata:
  name: matmuld
spec:
  sessionAffinity: ClientIP
  ports:
    - name: http
      port: 8080
      targetPort: http
---
# Resolves to every ready replica, for callers that spread their own work, and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: matmuld-replicas
spec:
  clusterIP: None
  ports:
    - name: http
      port: 8080
      targetPort: http
