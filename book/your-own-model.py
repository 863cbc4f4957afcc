# ---
# jupyter:
#   jupytext:
#     default_lexer: ipython3
#     formats: md:myst,py:percent
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#       jupytext_version: 1.19.8
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own model: what can you report?
#
# You have run some images through a pretrained network, and your draft says: "The network separates
# the two scenes, with cosines 0.19 higher within a scene than between them." The number is correct.
# Yet another set of weights for the same architecture puts it at 0.02, and a third at 0.5, and all three give
# every image the same logits. What should the sentence say?
#
# {cite:t}`cain2026` ends by asking studies of representations to account for their gauge. We do
# that for one small study, from the download to the written paragraph. Then we meet a model whose cosines *are* part of its function.
#
# :::{admonition} In this chapter
# :class: note
#
# You will learn to find the gauges at a layer of a pretrained model, to test a statistic of
# your own against them, and to word a result so that it claims what you have shown.
#
# **Paper:** §8 and §9. **Time:** 50 minutes to read, 10 for your turn, and 50 for the exercises.
# **Needs:** the `transformers` package, and two models, which the page downloads once from
# huggingface.co (about 140 MB together).
# :::

# %%
import textwrap
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images
from torchvision.models import resnet18

import gaugelib as gl
from gaugelib import figures, networks

figures.use_style()

# %% tags=["settings"]
kappa = 10  # the strength of the gauges that we build ourselves
seed = 0  # places the crops, and draws the random gauges
quick = {"starts": 1, "steps": 15}  # a short search for the worst gauges

# %% [markdown]
# ## A small study
#
# Our model is ResNet-18 {cite:p}`he2015`, a convolutional classifier, with weights trained on
# ImageNet by the recipe of {cite:t}`wightman2021`. Its layer `avgpool` averages 512 feature maps into a
# vector $h$, which one linear layer, `fc`, turns into 1,000 logits.

# %% hub_models=["timm/resnet18.a1_in1k"]
CLASSIFIER = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
with warnings.catch_warnings(action="ignore"):  # download quietly
    import huggingface_hub as hub
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()
    hub.logging.set_verbosity_error()
    try:
        file = hub.hf_hub_download(
            CLASSIFIER, "model.safetensors", revision=REVISION
        )
    except Exception as error:
        raise RuntimeError("Run this page once with a connection.") from error
model = resnet18().eval()
model.load_state_dict(load_file(file))
model.fc

# %% [markdown]
# For data we cut 1,000 small squares from each of the two photographs that come with scikit-learn.
# A crop's label is its photograph. Both are from Flickr, under
# [CC BY 2.0](https://creativecommons.org/licenses/by/2.0/): the temple by
# [danielbuechele](https://www.flickr.com/photos/danielbuechele/), and the flower from the account
# [vultilion](https://www.flickr.com/photos/vultilion/), though scikit-learn's notice names the former
# for both.

# %%
rng = np.random.default_rng(seed)
photos, SIZE = load_sample_images().images, 64
places = np.array(photos[0].shape[:2]) - SIZE + 1
chosen = rng.choice(places.prod(), 2000, replace=False)
corners = np.column_stack(np.unravel_index(chosen, places))  # top, left

# %%
scene = np.repeat([0, 1], 1000)
crops = np.stack([
    photos[s][top : top + SIZE, left : left + SIZE]
    for s, (top, left) in zip(scene, corners, strict=True)
])  # (crop, row, column, colour)
coverage = 1000 * SIZE**2 / photos[0][..., 0].size
print(f"{len(crops):,} crops; the average pixel is in {coverage:.0f} of them")

# %% mystnb={"figure": {"caption": "The two scenes, with 40 of each one's 1,000 crops outlined. Even these few overlap.", "name": "fig-your-own-model-crops"}, "image": {"alt": "A photograph of a Chinese temple among trees above a lake, and one of an orange flower on a dark green ground. Small white squares are scattered over each."}} tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(figures.WIDTH, 2.7))
for s, title in enumerate(["scene 0: temple", "scene 1: flower"]):
    axes[s].imshow(photos[s], interpolation="antialiased")
    for top, left in corners[scene == s][:40]:
        for colour, width in [(figures.INK, 1.6), ("white", 0.7)]:
            style = {"fill": False, "ec": colour, "lw": width}
            axes[s].add_patch(plt.Rectangle((left, top), SIZE, SIZE, **style))
    axes[s].set_title(title)
    axes[s].axis("off")
plt.show()

# %% [markdown]
# Our draft must admit two shortcuts. The crops overlap heavily, so
# they are far from 2,000 independent images. And they are 64 pixels wide, where the network was
# trained on 224, so we should put no faith in the classes that it names. We scale the colours as in training.

# %%
scaled = (crops / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
x = torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)
two = x[[0, -1]]  # one crop of each scene: (2, 3, 64, 64)

# %% tags=["claims"]
assert round(coverage) == 15 and x.shape == (2000, 3, 64, 64)

# %% [markdown]
# Call the number in our draft the *gap*: the mean cosine of two
# vectors from the same scene, minus the mean cosine of two from different scenes. Try it by hand
# first, with every crop of one scene at $(1, t)$ and every crop of the other at $(1, -t)$. Cosines are
# 1 within a scene and $(1 - t^2)/(1 + t^2)$ between them, so the gap is $2t^2/(1 + t^2)$. Stretching
# the second coordinate can put it anywhere between 0 and 2.
#
# :::{admonition} Your turn
# :class: your-turn
#
# Write `gap_by_pairs` from that definition, for any labels. Give every ordered pair of rows the same
# weight, including a row paired with itself.
# :::

# %% tags=["your-turn"]
import numpy as np


def gap_by_pairs(H, labels):
    """Return the gap of the rows of H, (n, d), given an array of n labels."""
    # BEGIN SOLUTION
    units = H / np.linalg.norm(H, axis=1, keepdims=True)
    cosines = units @ units.T
    same = labels[:, None] == labels
    return cosines[same].mean() - cosines[~same].mean()
    # END SOLUTION


from operator import call as check


@check
def the_example_by_hand():
    H = np.array([[1, 0.5], [1, 0.5], [1, -0.5], [1, -0.5]])
    got = gap_by_pairs(H, np.array([0, 0, 1, 1]))
    assert got is not None and np.ndim(got) == 0, "return one number"
    assert not np.isclose(got, -0.4), "subtract between from within"
    assert not np.isclose(got, 0.5), (
        "a cosine needs rows of length 1. Divide each row by its own length"
    )
    assert not np.isclose(got, 0.2), (
        "average each kind of pair over the pairs of that kind alone"
    )
    assert np.isclose(got, 0.4), (
        "at t = 1/2 the cosines are 1 within and 0.6 between. Divide each row "
        "by its own length, and compare labels[:, None] with labels"
    )


@check
def a_row_is_paired_with_itself_too():
    H = np.array([[2.0, 0], [0, 1], [-1, 0], [0, -3]])
    got = gap_by_pairs(H, np.array([0, 0, 1, 1]))
    assert not np.isclose(got, 0.5), "keep the diagonal of the table of cosines"
    assert np.isclose(got, 1), (
        "average the cosines of all pairs, with each row scaled to length 1"
    )


@check
def groups_may_have_any_number_and_size():
    H = np.array([[1.0, 0], [0, 1], [0, 2], [-1, 0], [3, 0], [0, 1]])
    got = gap_by_pairs(H, np.array([0, 1, 0, 2, 0, 1]))
    assert np.isclose(got, 10 / 14), (
        "weight pairs equally, not groups, and allow more than two labels"
    )


# %% [markdown]
# For two scenes of equal size there is a quicker way. Let $m_0$ and $m_1$ be the means of their *unit*
# vectors. A mean of dot products is the dot product of the means, so
#
# $$
# \text{gap} = \tfrac12 \bigl(m_0^\top m_0 + m_1^\top m_1\bigr) - m_0^\top m_1
# = \tfrac12 \lVert m_0 - m_1 \rVert^2 .
# $$
#
# We write it in torch, so that it has a gradient to follow.

# %%
def gap(H):
    units = torch.nn.functional.normalize(torch.as_tensor(H), dim=1)
    m0, m1 = units[:1000].mean(dim=0), units[1000:].mean(dim=0)
    return (m0 - m1).square().sum() / 2


# %% [markdown]
# ## Five lines
#
# Would the gap survive a change of gauge? These five lines find out. For your own study, change the model (with its `REVISION`), layer, inputs and statistic.

# %%
H = networks.activations(model, "avgpool", x)
site = networks.site(model, "avgpool", two)
table = gl.invariance(gap, H, family=site.family, seed=seed)
ends = networks.extremes(gap, H, family=site.family, kappa=kappa, **quick)
twin = site.twin(ends.low_gauge)

# %% [markdown]
# The first takes the vectors out. The second needs only two inputs to find which gauges exist at that place, or *site*, and the third tries random ones
# on our statistic. The fourth aims them, climbing the gradient to the least and the greatest gap that it can find with
# condition number at most $\kappa$. The fifth builds the evidence: a *twin* of the model, with one of those gauges folded into its weights.

# %%
print(site, table.round(2), sep="\n")
print(f"gap {gap(H):.2f}; aimed, from {ends.low:.2f} to {ends.high:.2f}")

# %% [markdown]
# It would not survive. The table gives the largest relative change among a few random gauges of each kind, and one `False` is a counterexample.
# Shuffling the channels is harmless, but stretching them takes the gap from 0.19 down to 0.02 or up to 0.5.
# Now we run the twin itself, on crops that `site` never saw. Given a list of layers, `activations` records them all in one pass.

# %%
few, layers = x[5::50], ["avgpool", "fc"]
before = networks.activations(model, layers, few)
after = networks.activations(twin, layers, few)
for name in layers:
    move = np.abs(after[name] - before[name]).max()
    print(f"{name} moves by up to {move:.2g}")

# %% tags=["claims"]
assert H.shape == (2000, 512) and site.readers == ["fc"]
assert site.family.kinds == {"diagonal", "permutation"}
assert abs(gap(H) - gap_by_pairs(H, scene)) < 1e-4
assert abs(gap(H) - 0.187) < 0.005
assert table.invariant.to_dict() == {"diagonal": False, "permutation": True}
assert 0.012 < ends.low < 0.025 and 0.45 < ends.high < 0.55
assert np.abs(after["avgpool"] - before["avgpool"]).max() > 1
witnesses = {ends.low: ends.low_gauge, ends.high: ends.high_gauge}
for value, witness in witnesses.items():
    assert np.linalg.cond(witness) < 10.001
    assert np.isclose(gap(H @ witness.T), value)
    plain = resnet18().eval()  # the weights alone carry the gauge
    built = twin if value == ends.low else site.twin(witness)
    plain.load_state_dict(built.state_dict())
    got = networks.activations(plain, layers, few)
    assert np.allclose(got["avgpool"], H[5::50] @ witness.T, atol=1e-2)
    assert np.abs(got["fc"] - before["fc"]).max() < 1e-3
assert np.abs(after["fc"] - before["fc"]).max() < 1e-3

# %% [markdown]
# The vectors have moved, and the logits differ only by rounding.

# %% mystnb={"figure": {"caption": "Cosines among every fourth crop, in three ResNet-18s with the same logits. In the left one, the two kinds of pair have almost the same mean cosine. In the right one the scenes are close to perpendicular.", "name": "fig-your-own-model-gap"}, "image": {"alt": "Three panels, each with histograms of cosines within and between scenes. On the left they nearly coincide. In the middle they are partly apart. On the right the cosines between scenes pile up near zero."}} tags=["hide-input"]
fig, axes = plt.subplots(1, 3, figsize=(figures.WIDTH, 2.6), sharey=True)
pairs = np.triu_indices(500, k=1)  # every fourth crop is plenty to draw
within = (scene[::4, None] == scene[::4])[pairs]
bins = np.linspace(0, 1, 31)
panels = [
    (H @ ends.low_gauge.T, "aimed low", figures.GAUGED),
    (H, "as trained", figures.ORIGINAL),
    (H @ ends.high_gauge.T, "aimed high", figures.GAUGED),
]
for ax, (X, title, colour) in zip(axes, panels, strict=True):
    values = gl.cosine(X[::4])[pairs]
    ax.hist(values[within], bins, color=colour, alpha=0.7)
    ax.hist(values[~within], bins, color=figures.INK, histtype="step")
    ax.set(title=f"{title}\ngap {gap(X):#.2g}", xlabel="cosine")
axes[0].set_ylabel("number of pairs")
names = ["same scene (filled)", "different scenes"]
handles = [axes[1].patches[0], axes[1].patches[-1]]
fig.legend(handles, names, loc="outside upper center", ncols=2)
plt.show()


# %% [markdown]
# **Try this.** Set `kappa = 2`. How much of that range is left?
#
# ## Is there a gauge here?
#
# `site` traces which weights write the vector and which read it. That suggests
# some gauges. It edits a copy of those weights with each, and keeps only the gauges that leave the outputs where they were.
# It says "at least" because it can miss a gauge, and because it knows only the branches of the model that your inputs use.
#
# Here $h$ comes out of a ReLU, which lets through only positive stretches and permutations. Ask for a twin with a randomly oriented gauge, and you are refused.
# The paper instead adds a layer that applies $D$, and then only the readers have a say.

# %%
def try_twin(site, D):
    try:
        site.twin(D)
    except ValueError as error:
        return textwrap.fill(f"refused: {error}", 80)
    return "a twin exists"


# %%
D = gl.random_gauge(512, kappa, seed=seed)
wider = networks.site(model, "avgpool", two, extra_layer=True)
answers = try_twin(site, D), try_twin(wider, D)
print(*answers, wider, sep="\n")

# %% tags=["claims"]
assert answers[0].startswith("refused") and answers[1] == "a twin exists"
assert wider.family.kinds == {"general"} and wider.family.shifts

# %% [markdown]
# Say which of the two you mean. The family also changes from place to place. `networks.sites` searches on both sides of every layer that has weights, here within one block.

# %%
block = networks.sites(model, two, within="layer2.0", progress=False)

# %% mystnb={"figure": {"caption": "The gauges found in one block of ResNet-18, with the architecture unchanged. Every wire can be stretched, and wires that meet share their stretch. Signs can change between a convolution and its batch norm (on the shortcut, downsample.0 and .1), whose gain turns them back before a ReLU sees them.", "name": "fig-your-own-model-map"}, "image": {"alt": "A flow chart of a residual block. The main path has two convolutions, each with a batch norm, and the shortcut has one. The arrow after each convolution is labelled signed diagonal and permutation, and the others positive diagonal and permutation."}} tags=["hide-input"]
fig, ax = plt.subplots(figsize=(figures.WIDTH, 5))
by_place = block.set_index(["layer", "at"])
boxes = {"input": (0, 7), "conv1": (0, 6), "bn1": (0, 5), "ReLU": (0, 4)}
boxes |= {"conv2": (0, 3), "bn2": (0, 2), "add, ReLU": (0, 1), "output": (0, 0)}
boxes |= {"downsample.0": (1, 6), "downsample.1": (1, 2)}
wires = [  # from, to, and the row of `block` that describes the wire
    ("input", "conv1", "", "input"),
    ("conv1", "bn1", ".conv1", "output"),
    ("bn1", "ReLU", ".bn1", "output"),
    ("ReLU", "conv2", ".conv2", "input"),
    ("conv2", "bn2", ".conv2", "output"),
    ("bn2", "add, ReLU", ".bn2", "output"),
    ("add, ReLU", "output", "", "output"),
    ("input", "downsample.0", ".downsample.0", "input"),
    ("downsample.0", "downsample.1", ".downsample.0", "output"),
    ("downsample.1", "add, ReLU", ".downsample.1", "output"),
]
frame = {"boxstyle": "round", "fc": "white", "ec": figures.MUTED}
for name, place in boxes.items():
    ax.text(*place, name, ha="center", va="center", bbox=frame, zorder=3)
for start, end, layer, at in wires:
    row = by_place.loc["layer2.0" + layer, at]
    signed = "signed-diagonal" in row.family.kinds
    colour = figures.ACCENT if signed else figures.ORIGINAL
    (x0, y0), (x1, y1) = boxes[start], boxes[end]
    if x0 < x1:  # the shortcut leaves
        ax.plot([x0, x1, x1], [y0, y0, y0 - 0.3], color=colour, lw=1.2)
    tail = (x1, y0 - 0.2) if x0 <= x1 else (x0, y1)
    tip = (x1, y1 + 0.2) if x0 <= x1 else (x1 + 0.15, y1)
    if x0 > x1:  # and rejoins
        ax.plot([x0, x0], [y0, y1], color=colour, lw=1.2)
    arrow = {"arrowstyle": "->", "color": colour, "lw": 1.2}
    ax.annotate("", tip, tail, arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0})
    words = str(row.family).removeprefix("at least ")
    label = textwrap.fill(f"{row.width} channels: {words}", 32)
    where = max(x0, x1) + 0.04, (y0 + y1) / 2
    ax.text(*where, label, color=colour, va="center", size="small")
ax.set(xlim=(-0.2, 1.85), ylim=(-0.3, 7.3))
ax.axis("off")
plt.show()

# %% tags=["claims"]
assert len(block) == 14
for (part, side), entry in by_place.iterrows():
    module = model.get_submodule(part)
    between = torch.nn.Conv2d if side == "output" else torch.nn.BatchNorm2d
    kind = "signed-diagonal" if isinstance(module, between) else "diagonal"
    assert entry.family.kinds == {kind, "permutation"}

# %% [markdown]
# ## Audit the layer
#
# `gl.audit` makes the measurements of the earlier chapters in one call. It needs only the vectors, which `gl.load_embeddings` can read from a file.
# With no `family` it assumes the general one, so let us first try three gauges from that.

# %%
oriented = [H @ gl.random_gauge(512, kappa, seed=rng).T for _ in range(3)]
rates = [gl.distortion(H, X, k=1).top1_flip_rate for X in oriented]
print(f"new nearest neighbours: {np.mean(rates):.0%} ± {np.std(rates):.1%}")

# %% [markdown]
# :::{predict}
# Those change one nearest neighbour in ten. How many will change under random gauges of the same strength from our site's much smaller family?
#
# - [ ] Fewer, since the family is smaller
#   A smaller family has a milder worst case. Its typical member is another matter.
# - [ ] About as many, since $\kappa$ is the same
#   That fixes the stretches, but not how they line up with the vectors.
# - [x] Two or three times as many
#   A randomly oriented gauge lengthens every channel about equally. A diagonal one can favour one active channel over another by the whole of $\kappa$.
# :::

# %%
W = model.fc.weight.detach().double().numpy()
report = gl.audit(H, family=site.family, labels=scene, readout=W, seed=seed)
report

# %% tags=["claims"]
found = report.to_dict()
ten = next(each for each in found["sweep"] if each["kappa"] == 10)
whitened, readout = found["metrics"]["whitened"], found["metrics"]["readout"]
assert abs(np.mean(rates) - 0.10) < 0.02
assert abs(ten["top1_flip_rate"]["mean"] - 0.28) < 0.02
assert 2 < ten["top1_flip_rate"]["mean"] / np.mean(rates) < 3.4, (
    "Predict: Two or three times"
)
assert abs(whitened["top1_flip_rate"]["mean"] - 0.35) < 0.03
assert abs(readout["top1_flip_rate"]["mean"] - 0.16) < 0.02
assert min(each["purity"]["mean"] for each in [*found["sweep"], readout]) > 0.99

# %% [markdown]
# **Random gauges** that fold into the weights change 28% of the nearest neighbours at $\kappa = 10$. The general family would have reassured
# us, since width protects neighbours only against randomly oriented gauges ([Gauge strength](gauge-strength.md)).
#
# The **labels** seem safe: over 99% of a crop's ten neighbours come from its own scene. But
# remember how the crops were cut.

# %%
close = (np.abs(corners[:, None] - corners) < SIZE).all(axis=2)
overlap = close & (scene[:, None] == scene)  # which pairs share pixels
shares = overlap[np.arange(2000), gl.neighbors(H, k=1)[:, 0]].mean()
print(f"{shares:.0%} of nearest pairs overlap, and {overlap.mean():.0%} of all")

# %% tags=["claims"]
assert abs(shares - 0.96) < 0.015 and overlap.mean() < 0.05

# %% [markdown]
# Most crops have found a shifted copy of themselves, which could flatter both the purity and the flip
# rate; the last exercise finds out.
#
# ## Ask the question another way
#
# Perhaps "separates" meant that the scene can be read from $h$. A linear probe tests
# that, and if it is fitted by least squares with no penalty, it absorbs $D^{-1}$ just as the readout
# does. To cure the overlap, we fit on crops from the left half of
# each photograph, test on the right half, and then swap.

# %%
west, east = corners[:, 1] + SIZE <= 320, corners[:, 1] >= 320
splits = {"fit left": (west, east), "fit right": (east, west)}
print(f"{west.sum()} crops on the left, {east.sum()} on the right")


# %%
def probe(H, fit=west, test=east, penalty=0):
    X, y = np.float64(H) - H[fit].mean(axis=0), 2.0 * scene[fit] - 1
    C = X[fit].T @ X[fit] + penalty * np.eye(X.shape[1])
    return X[test] @ np.linalg.solve(C, X[fit].T @ (y - y.mean())) + y.mean()


verdict = gl.invariance(probe, H, family=wider.family, draws=2).invariant
verdict.to_dict()


# %% [markdown]
# It passes in the wider family. A pass is only evidence, but here we also have the proof: any linear function of $h$ is a linear
# function of $Dh$, and the fit is unique because the crops of either half vary in all 512 dimensions.
#
# Beside it we try two classifiers that do use the coordinates: ridge, which is the same probe with a penalty on its squared weights,
# and 1-NN, which copies the label of the nearest fitted crop by cosine. Each also gets *standardised* vectors, with every channel divided by its standard deviation, and
# whitened ones. The baseline is a crop's mean colour, with no network.

# %%
def nearest(H, fit, test):
    units = H / np.linalg.norm(H, axis=1, keepdims=True)
    return scene[fit][(units[test] @ units[fit].T).argmax(axis=1)]


methods = {"probe": probe, "ridge": partial(probe, penalty=1), "1-NN": nearest}

# %%
versions = {"as trained": H, "standardised": H / H.std(axis=0)}
versions["whitened"] = gl.whiten(H, center=True)
versions["mean colour"] = crops.mean(axis=(1, 2))
accuracy = pd.DataFrame({
    (name, half): {
        version: 100 * np.mean((method(X, fit, test) > 0) == scene[test])
        for version, X in versions.items()
    }
    for name, method in methods.items()
    for half, (fit, test) in splits.items()
})
accuracy.round(1)

# %% tags=["claims"]
assert not overlap[west][:, east].any() and abs(east.sum() - 900) < 30
assert verdict.to_dict() == {"general": True, "shift": True}
for rows in (west, east):
    assert np.linalg.matrix_rank(np.c_[H, np.ones(2000)][rows]) == 513
assert ((probe(H, east, east) > 0) == scene[east]).all()  # it overfits
assert np.allclose(accuracy["probe"][:3], [97, 74], atol=2)
assert np.allclose(accuracy["probe"].loc["mean colour"], [84, 82], atol=1)
assert np.allclose(accuracy["ridge"].loc["as trained"], [99, 98], atol=1)
assert np.allclose(accuracy["ridge"].loc["whitened"], [97, 75], atol=2)
assert np.allclose(accuracy["1-NN"].loc["whitened"], [90, 85], atol=2)
assert (accuracy["1-NN"][:2] > 99).all(axis=None)
twisted = H @ site.family.draw(10, seed=0).T
standard = [X / X.std(axis=0) for X in (H.astype(float), twisted)]
assert np.allclose(*map(gl.cosine, standard))

# %% [markdown]
# Fitted on the right, the invariant probe gets 74%, and loses even to mean colour. Yet the scene is not missing from $h$: ridge finds a linear rule that gets 98%, and
# that rule has a counterpart in every gauge. With 513 free weights for about 900 crops, the probe fits them all and overfits. This is the price of invariance.
# A method that treats all gauges alike cannot favour the directions in which the vectors vary most, and here those are the useful ones.
# Whitening makes the other two methods invariant, and they pay as well, falling to about 75% and 85%.
#
# But the price depends on the family. Standardising cancels any positive stretch of the channels, and cosines ignore their order. So 1-NN on standardised
# vectors is invariant under all the gauges that we found in the weights, and it still gets over 99%.
#
# ## Where the argument stops
#
# Our second model, `all-MiniLM-L6-v2`, turns a sentence into 384 numbers for use in search. Its
# [model card](https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2) says how it was trained:
# to pick out each sentence's partner from a batch, *by cosine*. We give it 16 queries, our own examples, each
# with a paraphrase to find.

# %%
matches = {
    "The train was late again.": "Another delay on the railway.",
    "I cannot find my ticket.": "My travel pass has gone missing.",
    "Our flight leaves at dawn.": "The plane takes off very early.",
    "The road is closed for repairs.": "Works have shut the street.",
    "This soup needs more salt.": "The broth tastes bland.",
    "She burnt the toast.": "Her bread came out black.",
    "We have run out of milk.": "There is no dairy left in the fridge.",
    "He is chopping onions.": "A man cuts up vegetables.",
    "It rained all night.": "The downpour lasted until morning.",
    "Snow covers the hills.": "The slopes are white this winter.",
    "A gale blew the fence down.": "Strong winds damaged the garden.",
    "The fog is lifting.": "The mist has begun to clear.",
    "My laptop will not start.": "The computer refuses to boot.",
    "I forgot my password.": "I am locked out of my account.",
    "The battery is nearly flat.": "My phone needs charging.",
    "The printer has jammed.": "Paper is stuck in the machine.",
}

# %% hub_models=["sentence-transformers/all-MiniLM-L6-v2"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
with warnings.catch_warnings(action="ignore"):
    import transformers as hf

    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    encoder = hf.AutoModel.from_pretrained(ENCODER, revision=REVISION)
    tokenizer = hf.AutoTokenizer.from_pretrained(ENCODER, revision=REVISION)
if len(tokenizer) < encoder.config.vocab_size:
    raise RuntimeError("No tokenizer: run this page once with a connection.")

# %% [markdown]
# A sentence's vector is the last layer's mean over its tokens. The model's answer is the table of cosines between queries and candidates.

# %%
sentences = [*matches, *matches.values()]
batch = dict(tokenizer(sentences, padding=True, return_tensors="pt"))


def embed(net):
    return networks.activations(net, "encoder.layer.5", batch, pool="mean")


def scores(V):
    return gl.cosine(V)[:16, 16:]


V = embed(encoder)
print((scores(V).argmax(axis=1) == range(16)).sum(), "of 16 found")

# %% [markdown]
# Earlier chapters made twins with `networks.insert_gauge`, at a readout. Let us try it deep in this encoder,
# and then ask `site` about the same vector.

# %%
inner = "encoder.layer.3.intermediate.dense"
M = gl.random_gauge(384, kappa, seed=seed)
U = embed(networks.insert_gauge(encoder, inner, M))
print(f"insert_gauge: scores move by {np.abs(scores(U) - scores(V)).max():.0e}")
pair = {key: value[:2] for key, value in batch.items()}
shared = networks.site(encoder, inner, pair, at="input")
print(shared, answer := try_twin(shared, M), sep="\n")

# %% tags=["claims"]
assert np.abs(scores(U) - scores(V)).max() < 1e-4
assert answer.startswith("refused") and not shared.family.stretches
assert shared.family == gl.family("negation,scaling", 384, shifts="any")
assert any(name.startswith("encoder.layer.4.") for name in shared.readers)
forced = networks.insert_gauge(encoder, inner, M)  # now give the skip Mh too
forced.encoder.layer[3].output.register_forward_pre_hook(
    lambda _, given: (given[0], given[1] @ torch.tensor(M.T).float())
)
assert np.abs(scores(embed(forced)) - scores(V)).max() > 0.05

# %% [markdown]
# The first check passes, and it had to: `insert_gauge` applies the matrix and undoes it inside one layer, so it passes at *any* linear layer. But this vector also takes a skip
# connection, through a LayerNorm and on to the later readers listed, and neither can undo the matrix. What is left is any shift, which biases take off again, and one factor for the whole vector. `site.twin` must change the vector for all its readers, so it can fail, and here it does.
#
# Now to the sentence vectors. A cosine reads them, and a cosine has no weights
# in which to hide $D^{-1}$ either. We apply the same random matrix to them, and then we aim, and stretch their first principal direction by $\kappa$.
# The control is a true gauge of the same strength, in the last block's attention heads.
#
# :::{predict}
# Nothing undoes the random matrix on the output. How many of the 16 paraphrases will still be found?
#
# - [ ] One or two, as by guessing
#   Queries and candidates go through the same matrix, so close vectors stay fairly close.
# - [ ] About half
#   Width protects neighbours against randomly oriented gauges, and this matrix is drawn like one.
# - [x] All, or nearly all
#   Most scores move by less than the right answer's lead.
# :::

# %%
top = np.linalg.svd(V - V.mean(axis=0), full_matrices=False).Vh[0]
mixer = "encoder.layer.5.attention.output.dense"
heads = networks.site(encoder, mixer, pair, at="input")
edits = {
    "heads, random": embed(heads.twin(heads.family.draw(kappa, seed))),
    "output, random": V @ M.T,
    "output, aimed": V + (kappa - 1) * np.outer(V @ top, top),
}
for name, U in edits.items():
    move = np.abs(scores(U) - scores(V)).max()
    count = (scores(U).argmax(axis=1) == range(16)).sum()
    print(f"{name}: scores move by up to {move:.2g}; {count} of 16 found")

# %% tags=["claims"]
assert V.shape == (32, 384) and (scores(V).argmax(axis=1) == range(16)).all()
moves = [np.abs(scores(U) - scores(V)).max() for U in edits.values()]
right = [(scores(U).argmax(axis=1) == range(16)).sum() for U in edits.values()]
assert moves[0] < 1e-4 and 0.1 < moves[1] < 0.3 and moves[2] > 1
assert "general" in heads.family.kinds and len(heads.family.blocks) == 12
assert right[0] == 16 and 10 < right[2] < 16
assert right[1] == 16, "Predict: All, or nearly all"
ranked = np.sort(scores(V), axis=1)
lead = ranked[:, -1:] - ranked[:, -2:-1]
assert (np.abs(scores(V @ M.T) - scores(V)) < lead).mean() > 0.9

# %% mystnb={"figure": {"caption": "The encoder's 256 scores under three edits with \u03ba = 10. Only the first has a linear layer after it to undo it, and only the first leaves the scores unchanged, on the dashed line. Black dots are the 16 true pairs.", "name": "fig-your-own-model-encoder"}, "image": {"alt": "Three scatter plots of score after against score before. In the first the points lie on the diagonal, in the second they form a band around it, and in the third they spread from minus one to one."}} tags=["hide-input"]
fig, axes = plt.subplots(1, 3, figsize=(figures.WIDTH, 2.6), sharey=True)
for ax, (name, U) in zip(axes, edits.items(), strict=True):
    old, new = scores(V), scores(U)
    ax.axline((0, 0), slope=1, color=figures.MUTED, ls="--", lw=1)
    ax.plot(old.ravel(), new.ravel(), ".", color=figures.GAUGED, ms=3)
    ax.plot(old.diagonal(), new.diagonal(), ".", color=figures.INK)
    ax.set(title=name, xlabel="score before")
axes[0].set_ylabel("score after")
plt.show()

# %% [markdown]
# Under the random matrix all 16 are found, and yet on the output it is no gauge at all. It makes a different model, with different scores;
# the aimed stretch even changes some answers. Training chose this metric, up to a rotation and a scale, and so a
# cosine between these vectors *is* a fact about the model's function.
#
# Inside each attention head, any invertible
# matrix is still a gauge.
#
# ## Write it down
#
# We can now mend the sentence that we began with.
#
# > We took the 512 inputs to the final linear layer of ResNet-18 (`timm/resnet18.a1_in1k`), their only
# > reader, for 2,000 overlapping 64-pixel crops of two photographs; the network was trained at 224 pixels.
# > Permutations and positive rescalings of these channels (gauges) fold into the weights and leave the logits unchanged.
# > We standardised each channel over all crops, which makes cosines invariant under those gauges. The nearest neighbour by cosine in the opposite half
# > of the photographs then gave a crop's source with over 99% accuracy, in both directions (mean colour alone: 94% and 75%).
# > After centring and whitening, which gives invariance under every invertible linear map, it was about 90% and 85%.
# >
# > In the coordinates of the released weights, without centring, the mean cosine was 0.19 higher within
# > photographs than between them. Gauges with condition number at most 10 took this figure to 0.02 and to 0.5, so we draw no conclusion
# > from its size.

# %% tags=["claims"]
assert np.allclose(accuracy["1-NN"].loc["mean colour"], [94, 75], atol=1)

# %% [markdown]
# The cosine is still there. It is a true measurement of the released weights, and has only stopped posing as a property of the
# function.
#
# :::{admonition} Before you report a geometry
# :class: tip
#
# 1. **Name the vectors:** the weights, layer, inputs and pooling, and their number and dimension.
# 2. **Say what reads them,** and so which gauges exist there. Say whether you allow an extra layer.
# 3. **Name the metric,** with any centring or whitening, and the data that it was fitted on.
# 4. **Test your statistic** under those gauges. If the claim is about the function, rest it on an
#    invariant one, and check what the invariance costs.
# 5. **If the statistic moves, say how far:** give $\kappa$ and a spread over random gauges, and try
#    a gauge aimed at your conclusion.
# :::
#
# ## Summary
#
# An audit starts with a question that no array can answer: which gauges exist here? Find them with a check that can fail, test your
# statistic against those, and aim them, since surviving random gauges is weak evidence. If a cosine reads the vectors, and the model was trained that way, the metric is part of the model.
#
# We began this book by asking a network which digits it thinks are alike, and got several answers from
# one function. The whole explanation was $Wh = (WD^{-1})(Dh)$. Angles, neighbours and spectra can all
# move. Predictions, the rank and the answers of a least-squares probe stay where they are. A ReLU, a LayerNorm or
# a loss narrows the freedom, and training settles on one gauge among those that remain.
#
# None of this is a reason to stop measuring. It is a reason to finish the sentence. When you next
# read, or write, that two representations are close, ask: *by which metric, and who chose it?*
#
# ## Exercises
#
# ::::{exercise} A false alarm
# :label: ex-your-own-model-alarm
#
# *Pencil · easy · 10 minutes*
#
# A colleague measures the gap on $Wh$, the logits before their bias, which no gauge can change. Yet
# `gl.invariance(lambda H: gap(H @ W.T), H)` says `False` for `general`. What has gone wrong, and what
# is the right test?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# A change of gauge alters two things. How many of them does `gl.invariance` know about?
# :::
# ::::
#
# :::{solution-start} ex-your-own-model-alarm
# :class: dropdown
# :::
#
# `gl.invariance` transforms $H$ alone, so it computed $WDh$: the logits of a broken network. The probe
# passed because it was refitted inside the function. A statistic that uses the model's weights must
# be tested with those weights compensated too.

# %%
original, broken = gap(H @ W.T), gap(H @ D.T @ W.T)
compensated = gap(H @ D.T @ gl.compensate(W, D).T)
print(f"{original=:.3f}, {broken=:.3f}, {compensated=:.3f}")

# %% tags=["claims"]
assert np.isclose(compensated, original) and abs(broken - original) > 0.01

# %% [markdown]
# :::{solution-end}
# :::
#
# ::::{exercise} A twin by hand
# :label: ex-your-own-model-absorb
#
# *Code · medium · 20 minutes*
#
# A reviewer does not trust `site.twin`. Edit the weights yourself, so that
# $h$ becomes $\operatorname{diag}(s)\,h$ for positive stretches $s$, and the logits
# stay put. Start from `print(model.layer4)`.
#
# :::{admonition} Hint
# :class: dropdown tip
#
# Positive stretches pass through a ReLU and through an average. Each of the two blocks adds a shortcut
# to its output, so three batch norms write to these 512 channels, and two layers read them.
# :::
# ::::

# %% tags=["starter"]
import copy

stretch = torch.tensor(np.geomspace(1, kappa, 512)).float()
mine = copy.deepcopy(model).requires_grad_(False)
# Edit the weights of `mine` here, until both errors are only rounding.
my_H = networks.activations(mine, "fc", x[:5], at="input")
print(f"error in h: {np.abs(my_H - H[:5] * stretch.numpy()).max():.0e}")
print(f"error in the logits: {(mine(x[:5]) - model(x[:5])).abs().max():.0e}")

# %% [markdown]
# :::{solution-start} ex-your-own-model-absorb
# :class: dropdown
# :::
#
# Scale the gain and bias of every writer, and divide the weights of every reader. The easy one to
# miss is the second block's first convolution.

# %%
import copy

s = torch.tensor(np.geomspace(1, kappa, 512)).float()
edited = copy.deepcopy(model).requires_grad_(False)
first, second = edited.layer4
for norm in [first.bn2, first.downsample[1], second.bn2]:
    norm.weight *= s
    norm.bias *= s
second.conv1.weight /= s[:, None, None]
edited.fc.weight /= s

# %%
by_hand = networks.activations(edited, layers, few)
wanted = before["avgpool"] * s.numpy()
print(f"error in h: {np.abs(by_hand['avgpool'] - wanted).max():.0e}")
print(f"error in the logits: {np.abs(by_hand['fc'] - before['fc']).max():.0e}")

# %% tags=["claims"]
assert np.allclose(by_hand["avgpool"], H[5::50] * s.numpy(), atol=1e-2)
assert np.abs(by_hand["fc"] - before["fc"]).max() < 1e-3


# %% [markdown]
# Both errors are rounding.
#
# :::{solution-end}
# :::
#
# ::::{exercise} Did the overlap flatter us?
# :label: ex-your-own-model-overlap
#
# *Open-ended · hard · 20 minutes*
#
# The audit found that most nearest neighbours stay, and that purity is nearly perfect, among crops that mostly overlap their
# neighbours. Design a version of the measurement that overlap cannot help. Which of the two findings
# survives? Write the sentence that you would add to the draft.
#
# :::{admonition} Hint
# :class: dropdown tip
#
# You could thin the crops until none overlap, but the flip rate also depends on how many candidates
# there are. Can you keep nearly all of them?
# :::
# ::::

# %% tags=["starter"]
def my_nearest(H):
    return gl.neighbors(H, k=1)[:, 0]  # replace this by a fairer search


was, now = my_nearest(H), my_nearest(H @ site.family.draw(kappa, seed).T)
print(f"flips {np.mean(was != now):.0%}")
print(f"nearest from the same scene: {np.mean(scene[now] == scene):.1%}")


# %% [markdown]
# :::{solution-start} ex-your-own-model-overlap
# :class: dropdown
# :::
#
# One answer forbids each query the crops that share pixels with it.

# %%
def nearest_apart(H):
    return np.where(overlap, -2, gl.cosine(H)).argmax(axis=1)


old = nearest_apart(H)
gauges = [site.family.draw(kappa, rng) for _ in range(5)]
news = np.array([nearest_apart(H @ each.T) for each in gauges])
flips, purity = (news != old).mean(axis=1), (scene[news] == scene).mean(axis=1)
print(f"flips {flips.mean():.0%} ± {flips.std():.1%}")
print(f"nearest from the same scene: at least {purity.min():.1%}")

# %% tags=["claims"]
assert 0.47 < flips.mean() < 0.62 and purity.min() > 0.99

# %% [markdown]
# The purity survives, and the flip rate was flattered: a shifted copy was often an easy winner. We
# would add, "With overlapping crops excluded, five random gauges at $\kappa = 10$ changed about
# half of the nearest neighbours, but over 99% still came from the query's photograph." Candidates
# still overlap one another, and two photographs are still only two. The next step is your own data.
#
# :::{solution-end}
# :::
#
# ## Further reading
#
# The advice to report in a canonical gauge, or by an invariant method, is §8 of {cite:t}`cain2026`.
# {cite:t}`steck2024` give a related warning about the cosines of learned embeddings, which
# [Embedding similarity](embedding-similarity.md) works through. For two models at once, start from
# [Comparing networks](comparing-networks.md); for a layer inside a language model, from
# [Transformers](transformers.md). The [API reference](api.md) describes every function used here.
