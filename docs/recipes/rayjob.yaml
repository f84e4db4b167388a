# A search on Kubernetes, with KubeRay 1.6 or later: kubectl apply -f rayjob.yaml
#
# The image needs "tune-almen[s3]", and "ray[default]" of its Ray's version, for job submission and the autoscaler.
# The secret `store` holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION. Only the head needs it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: almen-a
spec:
  entrypoint: tune-almen search --space almen-a --address auto --gpus-per-trial 1 --out s3://BUCKET/almen-a
  backoffLimit: 3  # Each further try gets a new cluster, and continues the search from the store.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # It runs the driver and no trials.
      template:
        spec:
          containers:
            - name: ray-head
              image: YOUR_IMAGE
              envFrom:
                - secretRef:
                    name: store
              resources:
                # The disk holds the backbones and the local copy of the run. --dry-run tells how much that is.
                requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: YOUR_IMAGE
                resources:
                  requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 20Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
