# Serves the .npy files of the claim matmuld-weights from every replica. Add it to base or gpu under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
