# After SalNet: one level of a VGG, a few more convolutions, and a Euclidean loss.
# The original builds on three layers of VGG-M, which timm lacks, and has a deeper decoder than the readout.
model:
  backbone: vgg16.tv_in1k
  levels: [3]
  input_size: [240, 320]
  frozen: false
  head: readout
  width: 128
  dropout: 0.0
  loss: {mse: 1}
  optimizer: adamw
  lr: 1.0e-3
  backbone_lr: 1.0e-5
  weight_decay: 5.0e-4
  batch_size: 4
trainer:
  max_epochs: 10
