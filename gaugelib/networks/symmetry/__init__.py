"""Finding the gauges that a model has, and carrying them out on its weights.

Take a network with two layers, y = B relu(A x + a) + b, and three hidden units.

>>> model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU(), torch.nn.Linear(3, 1))
>>> from gaugelib.networks.symmetry.discovery import Search
>>> from gaugelib.networks.symmetry.experiments import Task
>>> search = Search(model, Task(torch.eye(2), outputs=None))

`tracing` follows one pass, and gives each coordinate of each result a wire. A matrix reads some
wires and writes others, a bias is added pointwise, and the output is pinned.

>>> [step.kind for step in search.graph.steps]
['read', 'pointwise', 'pointwise', 'read', 'pointwise', 'pin']

Row i of A, entry i of a, the ReLU's result i and column i of B are joined by those steps. Trying
the ReLU on numbers shows that relu(cx) = c relu(x) for c > 0, and nothing so simple for c = -1.

>>> search.graph.steps[2].law[:2]
((1,), (None,))

Each module of `kinds` reads its own gauges off the graph. Here each unit can take a factor, and the
units are used alike, so they can trade places.

>>> [type(gauge).__name__ for gauge in search.gauges]
['Scaling', 'Permutation']

A gauge has legs (see `actions`): the axes on which it acts, and to what power.

>>> [(leg.name, leg.axis, leg.power) for leg in search.gauges[0].legs]
[('0.weight', 0, 1.0), ('0.bias', 0, 1.0), ('2.weight', 1, -1.0)]

So far this is a guess. `discovery` applies a random member of every gauge, `experiments` runs the
result in float64, and whatever changes the outputs is dropped.

>>> search.confirm(search.gauges)
>>> len(search.gauges)
2

`group` is the public face of it all, with `survival`, `balancing` and `alignment` behind its
methods. `views` asks what the gauges do to one vector, for the sites in `places`.
"""
