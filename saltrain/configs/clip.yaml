# The heads of ensemble on CLIP's frozen ResNet-50, whose features suit saliency better than ImageNet's.
model:
  backbone: resnet50_clip.openai
  attention: true
  members: 3
  flip: true
trainer:
  max_epochs: 8
