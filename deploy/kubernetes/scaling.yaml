apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tidemill-worker
spec:
  scaleTargetRef:
    name: tidemill-worker
  # Never 0: workers report the backlog, forward the inbox and wake delayed tasks.
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # The turns that could run now. More workers would not help a task behind its session's
        # head, a paused agent, or one that nobody hosts.
        query: >-
          sum(
            max by (agent, state) (tidemill_tasks{tidemill_namespace="tidemill", state=~"backlog|running"})
            unless on (agent) (tidemill_paused{tidemill_namespace="tidemill"} == 1)
            unless on (agent) (tidemill_workers{tidemill_namespace="tidemill"} == 0)
          )
        # For each worker: 80% of TIDEMILL_CONCURRENCY.
        threshold: "80"
