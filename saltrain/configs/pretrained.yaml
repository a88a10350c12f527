# Rebuilds the packaged model: averaged readouts on a frozen DINOv2-small, trained on OSIE's train split alone.
data:
  name: osie
model:
  backbone: vit_small_patch14_dinov2.lvd142m
  levels: [5, 8, 11]
  input_size: [336, 448]
  output_size: [60, 80]
  attention: true
  members: 4
  flip: true
auxiliary: [mouse_amt]
trainer:
  max_epochs: 10
