# A small head on a frozen ResNet-50, whose features are computed once and cached.
# This is the default recipe, and the base that any other config's settings are laid over.
model:
  backbone: resnet50.a1_in1k
  levels: [2, 3, 4]
  input_size: [384, 512]
  frozen: true
  head: readout
  width: 48
  dropout: 0.3
  loss: {kl: 1, cc: 1}
  optimizer: adamw
  lr: 1.0e-2
  weight_decay: 1.0e-2
  schedule: one_cycle
  batch_size: 8
trainer:
  max_epochs: 8
