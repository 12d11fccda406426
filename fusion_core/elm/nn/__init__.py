"""The networks, losses and training loop.

They import only torch, Lightning, torch-geometric and NumPy, so they run on a bare GPU node.

Shape legend for this package:

    B windows        T samples per window    C channels      K classes
    G token groups (the channels, or one for all)            P tokens per group, in time order
    D token width    E evidence scores       Q prototypes    R retrieved cases    N stored cases
"""
