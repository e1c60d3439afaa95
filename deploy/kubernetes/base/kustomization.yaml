# Replicas on CPUs. They need the secret matmuld-tokens: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: matmuld
    includeSelectors: true
resources:
  - deployment.yaml
  - services.yaml
  - scaling.yaml
