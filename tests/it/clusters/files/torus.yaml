- topology: cube
  cluster_default: true
  torus3d:
    toruses:
      - name: pod
        dims: { x: 4, y: 3, z: 1 }
        regions:
          - anchor: { x: 0, y: 0, z: 0 }
            dims: { x: 2, y: 3, z: 1 }
            nodes: w[1-6]
          - anchor: { x: 2, y: 0, z: 0 }
            dims: { x: 2, y: 3, z: 1 }
            nodes: e[1-6]
        placements:
          - dims: { x: 2, y: 1, z: 1 }
