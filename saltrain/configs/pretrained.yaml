# Rebuilds the packaged model: averaged readouts on frozen DINOv2 and CLIP features, trained on OSIE's train split alone.
data:
  name: osie
model:
  backbone: vit_small_patch14_dinov2.lvd142m
  levels: [5, 8, 11]
  partners: {resnet50_clip.openai: [2, 3, 4]}
  input_size: [294, 392]
  output_size: [60, 80]
  attention: true
  members: 4
  flip: true
auxiliary: [mouse_amt, mouse_lab]
trainer:
  max_epochs: 12
