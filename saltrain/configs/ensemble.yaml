# The best heads on a frozen ResNet-50: three with self-attention, trained with flips, and averaged.
model:
  attention: true
  members: 3
  flip: true
trainer:
  max_epochs: 10
