apiVersion: apps/v1
kind: Deployment
metadata:
  name: matmuld
spec:
  template:
    spec:
      containers:
        - name: matmuld
          env:
            - name: MATMULD_DATA_DIR
              value: /weights
          volumeMounts:
            - name: weights
              mountPath: /weights
              readOnly: true
      volumes:
        - name: weights
          persistentVolumeClaim:
            claimName: matmuld-weights
            readOnly: true
