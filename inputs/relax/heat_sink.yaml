# A section through a chip on a copper spreader, with a layer of paste and a cooled base.
physics: heat
units: mm
grid: {nodes: [201, 81], spacing: [0.2, 0.1]}
edges: neumann
materials:
  - {name: mould, coefficient: 0.8, box: {from: [0, 0], to: [40, 8]}}
  - {name: copper, coefficient: 390, box: {from: [4, 1.5], to: [36, 4.1]}}
  - {name: paste, coefficient: 4, box: {from: [4, 0], to: [36, 1.5]}}
  - {name: chip, coefficient: 150, source: 2.0e+8, box: {from: [10, 4.1], to: [20, 5]}}
electrodes:
  - {name: base, potential: 300, box: {from: [0, 0], to: [40, 0]}}
