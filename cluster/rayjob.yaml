# KubeRay: set the image, the bucket and the service account, then  kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: faceparse
spec:
  entrypoint: python /home/ray/faceparse/jobs/index.py s3://YOUR_BUCKET/media --output s3://YOUR_BUCKET/index
  backoffLimit: 2 # a retry resumes; Kubernetes also takes exit status 1, "a file failed", for a reason to retry
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head runs the driver only; keep it off spot capacity
        disable-usage-stats: "true"
      template:
        spec:
          serviceAccountName: faceparse # may list, read, write and delete in the bucket
          containers:
            - name: head
              image: YOUR_REGISTRY/faceparse:latest
              resources:
                requests: { cpu: "2", memory: 8Gi }
                limits: { cpu: "2", memory: 8Gi }
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 0
        maxReplicas: 32
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: faceparse
            containers:
              - name: worker
                image: YOUR_REGISTRY/faceparse:latest
                resources:
                  requests: { cpu: "8", memory: 16Gi }
                  limits: { cpu: "8", memory: 16Gi }
