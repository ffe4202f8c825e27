# Ray's autoscaler on AWS. Fill in each YOUR_ value as docs/clusters.md says, then  ray up cluster/aws.yaml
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
      ImageId: &image YOUR_AMI # Ubuntu 24.04 for x86-64, in that region; Ray's default is Ubuntu 18.04
      InstanceType: m7a.large
      IamInstanceProfile: { Name: YOUR_HEAD_PROFILE } # with aws-head-policy.json; Ray's own lacks iam:PassRole
      BlockDeviceMappings: &disk [{ DeviceName: /dev/sda1, Ebs: { VolumeSize: 60 } }]
  worker:
    min_workers: 0
    max_workers: 32
    resources: {}
    node_config:
      ImageId: *image
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: { MarketType: spot }
      IamInstanceProfile: { Name: YOUR_WORKER_PROFILE } # may list, read, write and delete in the bucket
      BlockDeviceMappings: *disk

initialization_commands:
  - command -v docker || (sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y docker.io)
  - sudo usermod -aG docker ubuntu
# The image has all that is needed. Left unset, these would install Ray and a boto3 that breaks s3fs.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
