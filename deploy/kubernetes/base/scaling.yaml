apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: matmuld
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: matmuld
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
  behavior:
    # A replica's temporaries and async results go with it. This is job_ttl_s.
    scaleDown:
      stabilizationWindowSeconds: 600
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: matmuld
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: matmuld
