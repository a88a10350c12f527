# After OpenSALICON: VGG-16 at a fine and a half scale, joined by a 1x1 convolution.
# The original's loss is a sigmoid cross-entropy, and its input is twice this size.
model:
  backbone: vgg16.tv_in1k
  levels: [4]
  scales: [1.0, 0.5]
  input_size: [576, 768]
  frozen: false
  head: linear
  loss: {mse: 1}
  optimizer: adamw
  lr: 1.0e-3
  backbone_lr: 1.0e-5
  weight_decay: 5.0e-4
  batch_size: 4
trainer:
  max_epochs: 5
