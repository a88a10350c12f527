# Trains the last stage of clip's backbone too, on random windows. Start it from a clip run with --init.
model:
  backbone: resnet50_clip.openai
  attention: true
  members: 3
  frozen: false
  train_from: stages_3
  frozen_norm: true
  flip: true
  zoom: 0.75
  lr: 1.0e-3
  backbone_lr: 1.0e-5
  batch_size: 4
trainer:
  max_epochs: 2
