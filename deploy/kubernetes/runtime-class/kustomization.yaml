# For clusters whose default runtime is not NVIDIA's, such as k3s. Add it to gpu or sidecar under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment|Job, name: matmuld|matmul-program}
    patch: |
      - {op: add, path: /spec/template/spec/runtimeClassName, value: nvidia}
