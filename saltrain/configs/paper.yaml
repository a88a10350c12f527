# The whole multi-level ResNet-50, trained as by Jia and Bruce (CVPR 2020).
model:
  backbone: resnet50.tv_in1k
  levels: [0, 1, 2, 3, 4]
  input_size: [480, 640]
  frozen: false
  head: linear
  loss: {mse: 1}
  optimizer: sgd
  lr: 0.1
  weight_decay: 1.0e-4
  schedule: step
  batch_size: 8
  flip: false
trainer:
  max_epochs: 10
