apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tidemill
resources:
  - kubernetes/redis.yaml
  - kubernetes/worker.yaml
  - kubernetes/gateway.yaml
  # Needs KEDA and Prometheus. Without them, remove it and give the workers `replicas`.
  - kubernetes/scaling.yaml
configMapGenerator:
  - name: redis
    files: [redis.conf]
images:
  - name: tidemill
    newName: tidemill  # your registry's name for the image
    newTag: 0.1.0
