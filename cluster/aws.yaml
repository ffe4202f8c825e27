# Ray's autoscaler on AWS: set the image, the region and the workers' instance profile, then  ray up cluster/aws.yaml
cluster_name: faceparse
max_workers: 32
upscaling_speed: 2.0
idle_timeout_minutes: 2

provider:
  type: aws
  region: us-east-1 # the bucket's region
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/faceparse:latest
  container_name: faceparse
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # runs the driver only, and is not a spot instance
    node_config:
      InstanceType: m7a.large
  worker:
    min_workers: 0
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: YOUR_PROFILE } # Ray gives only the head access to S3

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
