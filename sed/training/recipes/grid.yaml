# The GLDNN: Grid LSTM layers before the LDNN.
base: auditory
grid_layers: 2
lstm_cells: 128
space:
  grid_layers: [1, 3]
  lstm_cells: [64, 160]
