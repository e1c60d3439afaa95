# CPU use says little about a GPU's load. The queue's length comes from an adapter for the custom metrics API.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: matmuld
spec:
  minReplicas: 1
  metrics:
    - type: Pods
      pods:
        metric:
          name: matmuld_jobs_queued
        target:
          type: AverageValue
          averageValue: "4"
