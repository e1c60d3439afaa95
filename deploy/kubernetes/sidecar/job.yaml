# A pod's containers share one network, and with it the socket that hands out regions. They need no common volume, user
# or IPC namespace.
apiVersion: batch/v1
kind: Job
metadata:
  name: matmul-program
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      initContainers:
        # With this restart policy it starts before the program, and stops after it.
        - name: matmuld
          image: matmuld
          restartPolicy: Always
          env:
            # Only the pod can reach this address, so no token is needed.
            - name: MATMULD_LISTEN
              value: 127.0.0.1:8080
            # Its containers share one store, whatever their users.
            - name: MATMULD_ALLOW_ANONYMOUS
              value: "true"
            - name: MATMULD_DEVICES
              value: gpu
            # GKE mounts the driver there, and leaves it to the pod to look.
            - name: LD_LIBRARY_PATH
              value: /usr/local/nvidia/lib64
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {cpu: "2", memory: 16Gi, nvidia.com/gpu: 1}
          startupProbe:
            exec:
              command: [curl, -fsS, "http://127.0.0.1:8080/readyz"]
            periodSeconds: 2
            failureThreshold: 150
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /var/cache/matmuld
      containers:
        # Your image, with the .deb or the Python client in it. It needs no GPU, driver or CUDA.
        - name: program
          image: program
          command: [matmul, run, --, python3, train.py]
          # The cores also do the copying. A region's pages count against the container that touches them first.
          resources:
            requests: {cpu: "8", memory: 16Gi}
            limits: {memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: 2Gi
