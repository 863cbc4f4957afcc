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
# # Using the gauge: rounding and merging networks
#
# Take a small language model, and round the numbers in its matrix products to four bits each. Its
# *perplexity*, roughly the number of words among which it hesitates at each step, goes from 36.5 to about
# 900, and the model is ruined. Now take a twin, which computes the very same function in another gauge,
# and round that by the same rule. Its perplexity is about 50. How can one function survive and not survive
# the same treatment?
#
# So far the freedom to choose a gauge has been a hazard, because it changed our measurements. But we do
# more to networks than measure them. We round their numbers to make them cheaper, and average their weights
# to combine them. These operations are given coordinates, and know nothing of the function, so they turn
# equal networks into unequal ones. Since the gauge is ours to choose, we can choose the one in which the
# operation does least harm.
#
# :::{admonition} In this chapter
# :class: note
#
# You will learn to forecast the error of rounding in any gauge, to choose a gauge that makes it small, to
# find out whether that gauge needs an extra layer, and to bring two networks into one gauge before averaging them.
#
# **Paper:** goes beyond it. **Time:** 60 minutes to read, 10 for your turn, and 65 for the exercises.
# **Needs:** the `transformers` package, 4 GB of memory, and one download of `distilbert/distilgpt2` (350 MB).
# :::

# %%
import copy
import warnings
from functools import partial
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from numpy.linalg import inv, norm
from scipy.optimize import linear_sum_assignment

import gaugelib as gl
from gaugelib import figures, networks, paper

figures.use_style()

# %% tags=["settings"]
kappa = 10  # the strength of the gauges that stretch
seed = 0  # draws the cloud and every gauge, and trains the Digits networks


# %% [markdown]
# ## Two coordinates, by hand
#
# To *quantise* a vector is to store it as small integers, together with one number, the *step*, that
# multiplies them all. Four bits can hold the integers from $-m$ to $m$ with $m = 7$. We choose the step so that
# the entry of largest size is just reached, and round each entry to the nearest multiple of it.

# %%
def quantise(X, m=7):
    """Round each row of X to whole steps, at most m either side of zero."""
    step = np.abs(X).max(axis=-1, keepdims=True) / m
    return step * np.round(X / step)


# %% [markdown]
# Let the hidden vector be $h = (66, 4)$, and let it be read by the weights $w = (1, 1)$, so that
# $w^\top h = 70$. The step for $h$ is $66/7$, about 9.4. Its second entry is less than half a step, so $h$
# becomes $(66, 0)$, and the answer is 66. One large coordinate has made the grid too coarse for the other.
#
# We could stretch the small coordinate. A gauge $D$ replaces $h$ by $Dh$ and $w$ by $D^{-\top} w$, which keeps
# their product, and $D = \operatorname{diag}(1, 16.5)$ gives the hidden vector $(66, 66)$, which rounds
# perfectly. But the weights are now $(1, 0.06)$, and they are rounded too, to $(1, 0)$. The answer is 66 again. We have
# only moved the trouble.
#
# Try instead the gauge that takes the sum and the difference of the coordinates. It sends $h$ to $(70, 62)$, which
# rounds to $(70, 60)$. Undoing the gauge gives $(65, 5)$, so the second coordinate has survived, and the answer is 70.

# %%
h, w = np.array([66.0, 4]), np.array([1.0, 1])
for D in [np.eye(2), np.diag([1, 16.5]), np.array([[1, 1], [1, -1]])]:
    answer = quantise(inv(D).T @ w) @ quantise(D @ h)
    print(f"h is kept as {inv(D) @ quantise(D @ h)}; the answer is {answer:g}")

# %% tags=["claims"]
assert np.allclose(quantise(h), [66, 0]) and np.isclose(answer, 70)
assert np.allclose(quantise(w / [1, 16.5]), [1, 0])
assert np.allclose(quantise(D @ h), [70, 60])
assert np.allclose(inv(D) @ quantise(D @ h), [65, 5])

# %% [markdown]
# An exact answer was luck, but the smaller error in $h$ was not. Apart from a reflection and an overall scale, which the rounding ignores, that gauge is
# a turn through $45^\circ$. It shares the large coordinate between two axes, so that neither has to reach so far.
# Here is a whole cloud with one outlying axis. To draw it on a single grid, we round it as if it were one long row.

# %%
cloud = np.random.default_rng(seed).normal(size=(200, 2)) * [3, 0.5]


def turned(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return cloud @ np.array([[c, -s], [s, c]]).T


# %%
def rms(X, axis=None):
    return np.sqrt(np.mean(np.square(X), axis=axis))


angles = np.arange(91)
flat = np.stack([turned(a).ravel() for a in angles])  # a row for each angle
errors = rms(quantise(flat) - flat, axis=1)
print(f"error: {errors[0]:.2f} as it lies, {errors[45]:.2f} at 45 degrees")

# %% mystnb={"figure": {"caption": "Each point is rounded to the nearest crossing of a 15 by 15 grid that just covers the cloud. Along the diagonal the same cloud fits in a smaller square, so the grid is finer. The root-mean-square error follows the step, and is least near 45\u00b0.", "name": "fig-using-the-gauge-cloud"}, "image": {"alt": "Three panels. A long thin cloud lies along the horizontal axis of a square grid, and uses only its middle rows. The same cloud lies along the diagonal of a smaller, finer grid. A curve of error against angle dips from 0.38 at 0 and 90 degrees to 0.28 near 45, close to a dashed forecast."}} tags=["hide-input"]
steps = np.abs(flat).max(axis=1) / 7
reach = 7.4 * steps.max()
fig, axes = plt.subplots(1, 3, figsize=(figures.WIDTH, 2.7))
axes[2].plot(angles, errors, color=figures.MUTED, label="measured")
axes[2].plot(angles, steps / 12**0.5, "--", c=figures.INK, lw=1)
axes[2].lines[1].set_label(r"step / $\sqrt{12}$")
for ax, angle, colour in [
    (axes[0], 0, figures.ORIGINAL),
    (axes[1], 45, figures.GAUGED),
]:
    lines = steps[angle] * np.arange(-7, 8)
    ax.hlines(lines, lines[0], lines[-1], color=figures.MUTED, lw=0.4)
    ax.vlines(lines, lines[0], lines[-1], color=figures.MUTED, lw=0.4)
    ax.plot(*turned(angle).T, ".", color=colour, ms=2.5)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set(title=f"{angle}°: step {steps[angle]:.2f}", xlabel="coordinate 1")
    axes[2].plot(angle, errors[angle], "o", color=colour)
axes[0].set_ylabel("coordinate 2")
axes[2].set(xlabel="angle, in degrees", ylabel="error", xticks=[0, 45, 90])
axes[2].set(ylim=(0, 1.15 * errors.max()), box_aspect=1)
axes[2].legend(loc="lower center")
figures.live(
    "rounding", dict(cloud=cloud, m=7, turn=45), still=fig,
    alt="A slider turns a long cloud over a grid that just fits it. Numbers "
    "give the grid's step and the rounding error, which is also plotted "
    "against the angle.",
)

# %% tags=["claims"]
assert np.allclose(errors[[0, 45, 90]], [0.38, 0.28, 0.38], atol=0.005)
assert abs(errors.argmin() - 45) < 8
assert abs(errors.min() / errors[0] - 0.75) < 0.05
assert np.allclose(errors, steps / 12**0.5, rtol=0.1)

# %% [markdown]
# In the live figure, turn the cloud from 0° to 90° and watch the grid close in. Which point decides its size?
# At best the error falls by about a quarter. That is modest, because in a plane a large coordinate can be shared only two ways, which
# divides it by $\sqrt 2$. In $d$ dimensions it could be divided by up to $\sqrt d$.
#
# ## One function, rounded in two gauges
#
# We return to distilgpt2, the model of [Transformers](transformers.md), where $d = 768$. Each of its six blocks has four
# linear layers, and we shall round both the weights and the inputs of all 24.

# %% hub_models=["distilbert/distilgpt2"]
NAME = "distilbert/distilgpt2"
REVISION = "2290a62682d06624634c1f46a6ad5be0f47f38aa"
with warnings.catch_warnings(action="ignore"):
    import huggingface_hub
    import transformers as hf

    hf.logging.disable_progress_bar()
    hf.logging.set_verbosity_error()
    huggingface_hub.logging.set_verbosity_error()
    try:
        model = hf.GPT2LMHeadModel.from_pretrained(NAME, revision=REVISION)
        hf.utils.cached_file(NAME, "tokenizer.json", revision=REVISION)
        tokenizer = hf.AutoTokenizer.from_pretrained(NAME, revision=REVISION)
    except Exception as error:
        raise RuntimeError(
            f"This page needs {NAME} and its tokenizer (about 350 MB), and "
            f"could not load both ({type(error).__name__}). Run it once with "
            "a connection to huggingface.co; after that it works offline."
        ) from None

# %% [markdown]
# The test is to predict each next token of three passages, which are our own examples. Perplexity is the exponential of the mean
# cross-entropy, so a model that always hesitated evenly among 36 tokens would score 36.

# %%
text = """A river carries sand and mud from the hills to the sea. Where the
water moves quickly it cuts into the bank, and where it slows down it drops what
it has been carrying. Over hundreds of years the bends grow wider, until a flood
breaks through the narrow neck of land between two of them and leaves a curved
lake behind. Farmers like the soil there, but they build their houses higher up.

The council met on Tuesday to discuss the future of the old railway station,
which has been empty since the line was closed. Some members want to turn it
into a library, while others say that the repairs would cost too much. After
three hours of debate they agreed to ask an engineer to look at the roof, and to
meet again in the spring. Local people have until March to give their views.

To make the soup, cut two onions into small pieces and cook them slowly in a
little butter until they are soft. Add the potatoes and enough water to cover
them, and leave the pan on a low heat for half an hour. Taste it before you add
any salt. It will keep for three days in a cold place, and most people think
that it is better on the second day than it was on the first."""
passages = [" ".join(each.split()) for each in text.split("\n\n")]
tokens = torch.tensor([tokenizer.encode(each)[:80] for each in passages])

# %% [markdown]
# A linear layer computes `H @ W.T` and adds a bias, where `H` has a row for each token and `W` a row for each output. We let
# a *rule* of our own stand in for that product, and leave the rest of the model, including the embeddings and the readout, in 32 bits.

# %%
layers = {n: f for n, f in model.named_modules() if isinstance(f, hf.Conv1D)}


def forward(layer, rule, x):  # x is (passage, token, coordinate)
    H, W = x.flatten(0, 1).numpy(), layer.weight.detach().numpy().T
    return torch.tensor(rule(H, W)).unflatten(0, x.shape[:2]) + layer.bias


# %%
@torch.no_grad()
def perplexity(rule, names=layers):
    """Score the model, with `rule` in the layers named."""
    for name in names:
        layers[name].forward = partial(forward, layers[name], rule)
    try:
        return model(tokens, labels=tokens).loss.exp().item()
    finally:
        for name in names:
            del layers[name].forward


# %% [markdown]
# The first rule is the exact product. It keeps a sample for later: some rows of weights, and one passage's vectors, less the first token's. The second
# rounds each token's vector, and each row of weights, with a step of its own.

# %%
seen = []


def watch(H, W):
    seen.append((H[1:80], W[:: len(W) // 128]))  # 79 tokens, 128 outputs
    return H @ W.T


def rounded(H, W, m=7):
    return quantise(H, m) @ quantise(W, m).T


exact, plain = perplexity(watch), perplexity(rounded)
print(f"perplexity: {exact:.1f} exact, {plain:.0f} in four bits")


# %% [markdown]
# For the twin, we put a gauge in front of each layer and its inverse into the weights. We take
# a random orthogonal matrix, a *turn*, chosen with no knowledge of the model. Six of the layers have 3,072 inputs, and
# there we turn each quarter separately, which is cheaper.

# %%
def move(X, D):
    """Apply D to every run of len(D) coordinates in the rows of X."""
    return (X.reshape(-1, len(D)) @ D.T.astype(X.dtype)).reshape(X.shape)


def in_gauge(D, rule):
    dual = inv(D).T
    return lambda H, W: rule(move(H, D), move(W, dual))


# %%
rng = np.random.default_rng(seed)
turns = [gl.random_gauge(768, kappa=1, seed=rng) for _ in range(3)]
control = perplexity(in_gauge(turns[0], lambda H, W: H @ W.T))
twins = np.array([perplexity(in_gauge(Q, rounded)) for Q in turns])
print(f"a twin, exact: {control:.1f}")
print("three twins, in four bits:", twins.round())

# %% tags=["claims"]
assert tokens.shape == (3, 80) and len(layers) == len(seen) == 24
assert sorted(H.shape[1] for H, _ in seen) == [768] * 18 + [3072] * 6
assert abs(exact - 36.5) < 0.1 and abs(control / exact - 1) < 1e-3
assert 650 < plain < 1200 and 42 < twins.mean() < 58 and twins.max() < 68

# %% [markdown]
# There is the surprise with which we began. Unrounded, the twin scores just what the original does. Rounded, all three twins are somewhat worse, and the
# original is useless. So short a text is no benchmark, but the gap dwarfs the spread between the twins. The gauge that training produced is far worse for this purpose than a blind turn of it.
#
# :::{predict}
# We rounded two things in every layer. In the original gauge, which of them did the damage?
#
# - [ ] The weights
#   They hold all that the model has learned, but the step is set by a row's largest entry, and a row of weights is fairly even.
# - [x] The hidden vectors
#   Their largest entries stand far above the rest.
# - [ ] Neither does much alone
#   Errors can compound, but here one of the two is ruinous by itself.
# :::

# %%
weights_only = perplexity(lambda H, W: H @ quantise(W).T)
vectors_only = perplexity(lambda H, W: quantise(H) @ W.T)
print(f"rounding only the weights: {weights_only:.0f}")
print(f"rounding only the hidden vectors: {vectors_only:.0f}")

# %% tags=["claims"]
assert 42 < weights_only < 53 and vectors_only > 550, "Predict: The hidden"

# %% [markdown]
# The hidden vectors do nearly all of it. A look at one of them shows why.

# %% mystnb={"figure": {"caption": "One token's vector on its way into the fourth block's attention, with the levels to which it will be rounded (grey). As trained, a few coordinates stand far out, and most of the others round to zero. The turned vector has the same length, and makes use of the whole grid.", "name": "fig-using-the-gauge-vector"}, "image": {"alt": "Two plots of 768 coordinates on one vertical scale. On the left nearly all lie in a thin band about zero, with a few far outside it, over widely spaced grid lines. On the right they form an even band, over closely spaced lines."}} tags=["hide-input"]
vector = seen[12][0][40]
views = [
    (vector, "as trained", figures.ORIGINAL),
    (turns[0] @ vector, "turned", figures.GAUGED),
]
fig, axes = plt.subplots(1, 2, sharey=True)
for ax, (x, title, colour) in zip(axes, views, strict=True):
    levels = np.linspace(-1, 1, 15) * np.abs(x).max()
    ax.hlines(levels, 0, 767, color=figures.MUTED, lw=0.4)
    ax.plot(x, ".", color=colour, ms=2.5)
    lost = np.mean(quantise(x) == 0)
    ax.set(title=f"{title}: {lost:.0%} round to zero", xlabel="coordinate")
axes[0].set_ylabel("value")
plt.show()

# %% tags=["claims"]
assert list(layers)[12] == "transformer.h.3.attn.c_attn"
assert np.mean(quantise(vector) == 0) > 0.6
assert np.mean(quantise(turns[0] @ vector) == 0) < 0.3

# %% [markdown]
# ## What rounding costs
#
# The picture suggests a number. Call the *peak* of a vector $x$ the size of its largest entry, compared with the root mean square of all $d$ entries:
#
# $$
# \rho(x) = \frac{\max_i |x_i|}{\|x\| / \sqrt d} .
# $$
#
# It is 1 when all the entries have one size, and $\sqrt d$ when a single entry holds everything. In these terms the step
# is $\delta_x = \rho(x)\, \|x\| / (m \sqrt d)$. Rounding moves an entry by at most half a step, and if all such moves are equally likely, their
# variance is $\delta_x^2/12$. Its root was the dashed curve beside our cloud. Rounding is not really random, so this is a model,
# and we shall have to test it.
#
# :::{prf:proposition} The error of a rounded product
# :label: prop-using-the-gauge-error
#
# Suppose that rounding adds to the entries of $w$ and $h$ independent errors, of mean zero and variance $\delta_w^2/12$ and
# $\delta_h^2/12$. Leaving out the product of two errors, the root-mean-square error in $w^\top h$ is
#
# $$
# \|w\|\, \|h\|\; \sqrt{\frac{\rho(w)^2 + \rho(h)^2}{12\, m^2 d}} .
# $$
# :::
#
# :::{prf:proof}
# If the errors are the vectors $a$ and $e$, then
#
# $$
# (w + a)^\top (h + e) - w^\top h = w^\top e + a^\top h + a^\top e ,
# $$
#
# and we leave out the last term. The first, $\sum_i w_i e_i$, is a sum of independent terms, so its variance is
# $\|w\|^2 \delta_h^2 / 12$. Likewise the second has variance $\|h\|^2 \delta_w^2 / 12$. The two are independent, so their variances add. Put in the
# expression for each step, and take the square root.
# :::
#
# :::{admonition} Your turn
# :class: your-turn
#
# Write the proposition as a function, for one pair of vectors. It forecasts the error without rounding anything.
# :::

# %% tags=["your-turn"]
import numpy as np


def rounding_error(w, h, m):
    """Return the forecast root-mean-square error in w @ h."""
    # BEGIN SOLUTION
    d = len(h)
    length_w, length_h = np.linalg.norm(w), np.linalg.norm(h)
    rho_w = np.sqrt(d) * np.abs(w).max() / length_w
    rho_h = np.sqrt(d) * np.abs(h).max() / length_h
    share = (rho_w**2 + rho_h**2) / (12 * m**2 * d)
    return length_w * length_h * np.sqrt(share)
    # END SOLUTION


from operator import call as check


@check
def two_even_vectors():
    error = rounding_error(np.full(6, 2.0), np.full(6, 5.0), 1)
    assert isinstance(error, float), "return one number, a float"
    assert not np.isclose(error, 100), "that is the variance: take its root"
    assert not np.isclose(error, 50**0.5), "both w and h are rounded"
    assert not np.isclose(error, 200**0.5), "add the squares of the two peaks"
    assert not np.isclose(error, 10 / 6**0.5), (
        "a peak compares with the root mean square, which is the length over √d"
    )
    assert np.isclose(error, 10), "both peaks are 1 here, so the error is 10"


@check
def more_levels_give_less_error():
    error = rounding_error(np.full(6, 2.0), np.full(6, 5.0), 5)
    assert np.isclose(error, 2), "the error should be proportional to 1 / m"


@check
def an_outlier_sets_the_step():
    w, h = np.array([1.0, 1, 1, 1]), np.array([1.0, -5, 1, 1])
    error = rounding_error(w, h, 1)
    assert not np.isclose(error, (32 / 12) ** 0.5), (
        "the largest entry may be negative: take absolute values first"
    )
    assert np.isclose(error, (128 / 12) ** 0.5), (
        "each peak is that vector's largest size over its own root mean square"
    )


# %% [markdown]
# No gauge changes $w^\top h$, but a gauge can change both factors of its error, the lengths and the peaks. Recall from
# [The metric tensor](metric-tensor.md) that every gauge is a stretch followed by a turn. Only the stretch can change the lengths. The turn, which no cosine
# could see, leaves them alone and is free to work on the peaks. A random turn sends any vector to a uniformly random point of its sphere. So does rescaling a vector of
# independent normal draws, and the largest of 768 of those is only about 3.4 standard deviations in size. However peaked
# a vector was, that is about what its peak becomes.
#
# Let us measure both factors in every layer, and the actual error. We divide both the error and $\|w\|\, \|h\|$ by the typical size of $w^\top h$, so the column
# "lengths" is one over a typical cosine.

# %%
def factors(H, W):
    return {
        "peak of h": rms(np.abs(H).max(axis=1)) / rms(H),
        "peak of w": rms(np.abs(W).max(axis=1)) / rms(W),
        "lengths": rms(norm(H, axis=1)) * rms(norm(W, axis=1)) / rms(H @ W.T),
        "error": rms(rounded(H, W) - H @ W.T) / rms(H @ W.T),
    }


# %% [markdown]
# :::{predict}
# We also try a general random gauge, which both stretches and turns, with $\kappa = 10$. In a typical layer, how will its
# error compare with a turn's?
#
# - [ ] About the same
#   It lowers the peaks as a turn does, but what it does to the two lengths does not cancel.
# - [x] About twice as large
#   The peaks are a turn's, and both vectors are longer.
# - [ ] About ten times as large
#   Only the most extreme pair of directions is stretched apart by 10, and the lengths average over all of them.
# :::

# %%
general = gl.random_gauge(768, kappa, seed=rng)
gauges = {"original": np.eye(768), "turn": turns[0], "general": general}
rules = {name: in_gauge(D, factors) for name, D in gauges.items()}
table = pd.concat(
    {name: pd.DataFrame(f(H, W) for H, W in seen) for name, f in rules.items()}
)
table.astype(float).groupby(level=0, sort=False).median().round(2)

# %% tags=["claims"]
before, after, blind = (table.loc[name] for name in gauges)
assert 1.7 < (blind.error / after.error).median() < 2.5, "Predict: About twice"
assert 0.75 < (blind.error / before.error).median() < 1.3
assert np.allclose(before.median().iloc[:2], [10, 4], rtol=0.15)
for each in (after, blind):
    assert np.allclose(each.median().iloc[:2], 3.4, atol=0.15)
assert np.allclose(after.lengths, before.lengths, rtol=1e-3)
assert 1.9 < (blind.lengths / before.lengths).median() < 2.4
assert 0.38 < (after.error / before.error).median() < 0.55
normal = np.random.default_rng(0).normal(size=(500, 768))
assert abs(np.abs(normal).max(axis=1).mean() - 3.4) < 0.1

# %% [markdown]
# About twice. The table gives medians over the 24 layers. As trained, the hidden vectors have peaks of about 10, and the weights about 4. A turn brings both to 3.4, keeps the
# lengths, and roughly halves the error. The general gauge lowers the peaks just as well, but it doubles the product of the lengths. Stretching and shrinking do not cancel: factors of 2 and $1/2$
# on two equal coordinates multiply the squared length by $(4 + 1/4)/2$, for $h$ and $w$ alike. A stretch that is fitted to the data can shorten them instead, as an exercise will show.

# %% mystnb={"figure": {"caption": "The error of each of the 24 layers in three gauges, against the proposition's forecast, with nothing fitted. Triangles are the layers that read a GELU, and circles the rest. As trained the triangles have the largest errors, about as large as the products themselves, and they are also where the forecast is least reliable.", "name": "fig-using-the-gauge-forecast"}, "image": {"alt": "Three scatter plots of measured against forecast error, on logarithmic axes. Nearly all points lie on the diagonal. In the original gauge six triangles lie near an error of 1, scattered about the line. After a turn they lie on it, below 0.6. In the general gauge every point is about twice as high as after the turn."}} tags=["hide-input"]
widths = np.array([H.shape[1] for H, _ in seen])
wide, forecasts = widths > 768, {}
titles = ["original", "turn", f"general, κ = {kappa:g}"]
colours = [figures.ORIGINAL, figures.GAUGED, figures.ACCENT]
fig, axes = plt.subplots(
    1, 3, figsize=(figures.WIDTH, 2.8), sharex=True, sharey=True
)
for ax, name, title, colour in zip(axes, gauges, titles, colours, strict=True):
    part = table.loc[name]
    peaks = np.hypot(part["peak of h"], part["peak of w"])
    forecasts[name] = x = part.lengths * peaks / (7 * np.sqrt(12 * widths))
    ax.loglog(x[~wide], part.error[~wide], "o", c=colour, ms=4, mfc="none")
    ax.loglog(x[wide], part.error[wide], "^", c=colour)
    ax.axline((0.1, 0.1), (1, 1), color=figures.INK, lw=0.8, ls="--")
    ax.set(title=title, xlabel="forecast error", box_aspect=1)
axes[0].set_ylabel("measured error")
plt.show()

# %% tags=["claims"]
misses = {n: np.abs(table.loc[n].error / forecasts[n] - 1) for n in gauges}
assert pd.concat(misses).median() < 0.03
assert misses["original"][~wide].max() < 0.2 < misses["original"][wide].max()
assert max(misses["turn"][wide].max(), misses["general"][wide].max()) < 0.12
original = table.loc["original"].error
assert original[wide].min() > original[~wide].max()
assert 0.8 < original[wide].median() < 1.3
assert table.loc["turn"].error[wide].max() < 0.6
raised = np.array([np.mean(quantise(H) > H) for H, _ in seen])
assert raised[wide].min() > 0.6 and abs(np.median(raised[~wide]) - 0.5) < 0.03
assert all(np.mean((H < 0) & (quantise(H) == 0)) > 0.5 for H, _ in seen[3::4])
yours = [rounding_error(w, h, 7) for w in seen[12][1] for h in seen[12][0]]
size = rms(seen[12][0] @ seen[12][1].T)
assert np.isclose(rms(yours) / size, forecasts["original"][12], rtol=1e-3)

# %% [markdown]
# The forecast is typically right to within a few per cent. It is least reliable just after a GELU, the activation function in each block, and there its assumption is plainly false.
# In the original gauge most of a GELU's outputs are slightly negative and round up to zero, so their errors are neither centred on zero nor spread over a whole step. Nor does the
# proposition say how 24 errors will compound. The general gauge has about the same median error as the original, but does it have the same perplexity?

# %%
stretched_blindly = perplexity(in_gauge(general, rounded))
print(f"in four bits: {plain:.0f} original, {stretched_blindly:.0f} general")

# %% tags=["claims"]
assert 2 * twins.mean() < stretched_blindly < 0.6 * plain
worst = [table.loc[n].error[wide].mean() for n in ["general", "original"]]
assert worst[0] < worst[1]

# %% [markdown]
# No, it does much better. The median hides the six triangles, where its errors are smaller, and we shall see that those layers matter most.
#
# **Try this.** Set `kappa` to 1, and then to 100, and watch the table's last row. The peaks hardly move, and the error follows the lengths.
#
# ## Which of these gauges are free?
#
# We have been careless about the cost. The product $WD^{-1}$ is formed once, before the model is stored, but our twin also
# multiplies every hidden vector by $D$ as it runs. That is an extra layer, and it works in 32 bits. We would rather *fold* $D$ into the weights that
# produce $h$, so that the twin runs the original's code. `networks.site` looks for the gauges that can be folded at a place, by editing the weights
# and checking the outputs.

# %%
families, few = {}, tokens[:1, :16]
for name in ["attn.c_attn", "attn.c_proj", "mlp.c_proj"]:
    layer = f"transformer.h.3.{name}"
    families[name] = networks.site(model, layer, few, at="input").family
    print(f"input of {name}: {families[name]}")

# %% tags=["claims"]
assert "signed diagonal" in str(families["attn.c_attn"])
assert "12 blocks of 64: general" in str(families["attn.c_proj"])
drawn = families["mlp.c_proj"].draw(10, 0)
assert np.isin(drawn, [0, 1]).all() and np.count_nonzero(drawn) == 3072


# %% [markdown]
# The layer `attn.c_attn` reads a LayerNorm, as does `mlp.c_fc`, which we skipped. A diagonal gauge folds into the norm's gains. A turn folds only if we
# [turn the whole residual stream](transformers.md#the-residual-stream), once for all the blocks. Next, `attn.c_proj` reads the 12 attention
# heads, and any gauge that stays within a head folds into that head's values. Last, `mlp.c_proj` reads the GELU, and there the search finds only permutations.
#
# With one step for the whole vector, a permutation is of no use. It changes no length and no peak, and rounding gives the same numbers in another order. So no folded gauge that we found can touch the error after the GELU. To see how much that matters, we round those six sets of vectors and nothing else, and then, as a control, only the other eighteen.

# %%
def round_inputs(H, W):
    return quantise(H) @ W.T


after_gelu = [name for name in layers if name.endswith("mlp.c_proj")]
alone = perplexity(round_inputs, after_gelu)
cured = [perplexity(in_gauge(Q, round_inputs), after_gelu) for Q in turns[:2]]
others = perplexity(round_inputs, layers.keys() - after_gelu)
print(f"the six: {alone:.0f} as trained, {np.round(cured)} with two turns")
print(f"the other eighteen: {others:.0f} as trained")

# %% tags=["claims"]
assert 250 < alone < 550 and max(cured) < 45 and 65 < others < alone / 2
order = np.random.default_rng(0).permutation(3072)
assert (quantise(seen[3][0][:, order]) == quantise(seen[3][0])[:, order]).all()


# %% [markdown]
# The six do more harm than the other eighteen together, and a turn undoes nearly all of it. (On so short a text, a score can even fall below the exact model's by luck.) So the turn helps most just where we cannot fold it.
#
# It is not the only cure, though. Since the errors after a GELU share a sign, we could subtract the mean vector before rounding, and let the next bias put it back. That
# *shift* does not fold either, but it is only a subtraction. (We flatter it by taking the mean of the tokens that are scored.) Or we could leave the gauge alone, and spend more bits, or
# give each run of 64 coordinates its own step, so that an outlier spoils only its own run.

# %%
def shifted(H, W):
    return (quantise(H - H.mean(axis=0)) + H.mean(axis=0)) @ W.T


centred_six = perplexity(shifted, after_gelu)
print(f"the six, shifted: {centred_six:.0f}")


# %%
def in_runs(X):
    return quantise(X.reshape(-1, 64)).reshape(X.shape)


eight_bits = perplexity(partial(rounded, m=127))
short_runs = perplexity(lambda H, W: in_runs(H) @ in_runs(W).T)
print(f"no gauge: {eight_bits:.1f} in eight bits, {short_runs:.0f} in runs")

# %% tags=["claims"]
assert 40 < centred_six < 65
assert abs(eight_bits / exact - 1) < 0.04
assert abs(short_runs / twins.mean() - 1) < 0.25

# %% [markdown]
# The shift does most of a turn's work at those six places. At eight bits there is almost nothing to repair, and the short runs do about as well as a turn, for the price of storing more steps. So the original gauge is
# bad *for one way of rounding*. A best gauge exists only once we have said what we mean to do in it.
#
# ## Averaging two networks
#
# Here is something else that we might mean to do. Two people have trained the same architecture, and would like to *merge* their work into one network
# of the same size. The simplest way is to average the weights, entry by entry. We train three Digits networks from different seeds, and score
# each merger by its cross-entropy and accuracy on the test images.

# %%
digits = paper.digits(seed)
nets = [digits.model, *(paper.digits(seed + i).model for i in (1, 2))]
sites = [networks.site(net, "relu", digits.inputs) for net in nets]
print("gauges that fold at the hidden layer:", sites[0].family)


# %%
@torch.no_grad()
def merge(one, other, t=0.5):
    """Return the loss and accuracy a share t of the way from one to other."""
    net, labels = copy.deepcopy(one), torch.tensor(digits.labels)
    for ours, theirs in zip(net.parameters(), other.parameters(), strict=True):
        ours += t * (theirs - ours)
    logits = net(digits.inputs)
    loss = torch.nn.functional.cross_entropy(logits, labels)
    return loss.item(), (logits.argmax(1) == labels).double().mean().item()


# %%
pairs = list(combinations(range(3), 2))
partners = {"itself": [(net, net) for net in nets]}
partners["another seed"] = [(nets[i], nets[j]) for i, j in pairs]


def report(name):
    loss, accuracy = np.transpose([merge(*pair) for pair in partners[name]])
    print(f"with {name}: loss {loss.round(2)}, accuracy {accuracy.round(2)}")


report("itself")
report("another seed")

# %% [markdown]
# The average has about four times the loss of its parents. It still names most digits correctly, but with less confidence. We might blame the parents for
# having learned different things, so as a control we give a network a partner that has learned exactly the same thing.
#
# :::{predict}
# We average each network with its own twin, whose hidden units have been shuffled. What is the loss?
#
# - [ ] About 0.1, like the parents'
#   The parents have the same outputs, but we are averaging their weights.
# - [ ] About 0.2, since they differ less than two seeds do
#   As functions they do not differ at all. Entry by entry they are as unrelated as two seeds.
# - [x] About 0.4, as with another seed
#   Either way, each unit is averaged with a stranger.
# :::

# %%
partners["its twin"] = [
    (net, site.twin(np.eye(64)[rng.permutation(64)]))
    for net, site in zip(nets, sites, strict=True)
]
report("its twin")

# %% tags=["claims"]
own, seeds, shuffled = (
    np.mean([merge(*pair) for pair in each], axis=0)
    for each in partners.values()
)
assert abs(own[0] - 0.1) < 0.02 and 3.3 < seeds[0] / own[0] < 4.7
assert 0.88 < seeds[1] < own[1] - 0.02
assert abs(seeds[0] - 0.42) < 0.04
assert abs(shuffled[0] - 0.4) < 0.07, "Predict: About 0.4"
for one, other in partners["its twin"]:
    assert torch.allclose(one(digits.inputs), other(digits.inputs), atol=1e-4)


# %% [markdown]
# It is about as bad. A difference of gauge alone is enough to do such damage, for averaging assumes that unit 17 means the same in both networks. So before we average,
# we should move one network towards the other's gauge. Following {cite:t}`ainsworth2022`, we look only for a permutation, which
# folds through the ReLU and costs nothing. We pair the units so that the sum of their correlations over the training images is as large as possible.

# %%
def matched(one, other):
    """Return the twin of `other` whose units line up with those of `one`."""
    x = digits.train_inputs
    H, K = (networks.activations(net, "relu", x) for net in (one, other))
    alike = gl.cosine((H - H.mean(axis=0)).T, (K - K.mean(axis=0)).T)
    _, order = linear_sum_assignment(alike, maximize=True)
    return networks.site(other, "relu", x).twin(np.eye(64)[order])


# %%
for name in ["its twin", "another seed"]:
    partners[f"{name}, matched"] = [
        (one, matched(one, other)) for one, other in partners[name]
    ]
    report(f"{name}, matched")

# %% mystnb={"figure": {"caption": "Test loss along the straight line between two sets of weights, for three pairs of each kind. Matching changes neither end's function, and removes all of the hill between shuffled twins and most of the hill between seeds.", "name": "fig-using-the-gauge-merge"}, "image": {"alt": "Two panels of loss against the share of the second network. In both, three unmatched curves rise from 0.1 at the ends to between 0.3 and 0.45 in the middle. The matched curves are flat for twins, and rise only slightly for different seeds."}} tags=["hide-input"]
shares = np.linspace(0, 1, 21)
fig, axes = plt.subplots(1, 2, figsize=(figures.WIDTH, 2.8), sharey=True)
for ax, name in zip(axes, ["its twin", "another seed"], strict=True):
    for key, label, colour, style in [
        (name, "as they come", figures.ORIGINAL, "-"),
        (f"{name}, matched", "units matched", figures.GAUGED, "--"),
    ]:
        losses = [[merge(*p, t)[0] for p in partners[key]] for t in shares]
        ax.plot(shares, losses, style, c=colour, lw=1.2)[0].set_label(label)
    ax.set(title=f"with {name}", xlabel="share of the second network")
axes[0].set(ylabel="test loss", ylim=(0, None))
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
plt.show()

# %% tags=["claims"]
for pair in partners["its twin, matched"]:
    assert np.isclose(merge(*pair)[0], merge(*pair, 0)[0], atol=1e-5)
rescaled = matched(nets[0], sites[0].twin(np.diag(np.geomspace(0.1, 10, 64))))
assert abs(merge(nets[0], rescaled)[0] - merge(nets[0], nets[0])[0]) > 1e-3
for pair in partners["another seed, matched"]:
    start, middle, end = (merge(*pair, t)[0] for t in (0, 0.5, 1))
    assert max(start, end) < middle and abs(middle - 0.13) < 0.025

# %% [markdown]
# These twins are restored exactly, though one with rescaled units would need its scales matched too. For different seeds the loss falls to about 0.13, so most of the damage was a matter of gauge. But the merger is
# still a little worse than either parent. As we found in [Training](training.md), two seeds are not one network in two gauges, and no change of gauge can make them so.
#
# ### Where every gauge folds
#
# The more gauges a place allows, the more ways two networks have to disagree there. A *low-rank adapter*, or LoRA {cite:p}`hu2021`, fine-tunes a frozen weight
# matrix by adding a product $BA$, where $A$ has only $r$ rows and $B$ has $r$ columns. Nothing stands between the factors, so every invertible $r \times r$ matrix
# folds, and $(BD^{-1}, DA)$ is the same adapter. Average the factors of these two, and their product is
#
# $$
# \frac{B + BD^{-1}}{2}\; \frac{A + DA}{2} = B\; \frac{2I + D + D^{-1}}{4}\; A .
# $$
#
# With $D = -I$, two copies of one adapter average to nothing at all. For a random turn, $D$ and $-D$ are equally likely, so the middle factor averages to $I/2$, and half of the adapter
# is left, as the cell below finds by projecting on $BA$. Here the remedy is easy: average the *products* $BA$, which no gauge changes. The rank may then grow to $2r$, and if that is too much, we are back to matching the gauges first.

# %%
B, A = rng.normal(size=(768, 4)), rng.normal(size=(4, 768))  # a made-up adapter
small_turns = [gl.random_gauge(4, kappa=1, seed=rng) for _ in range(100)]
averages = ((B + B @ Q.T) / 2 @ ((A + Q @ A) / 2) for Q in small_turns)
whole = B @ A
kept = [np.vdot(each, whole) / np.vdot(whole, whole) for each in averages]
print(f"share of the adapter kept: {np.mean(kept):.2f} ± {np.std(kept):.2f}")

# %% tags=["claims"]
assert abs(np.mean(kept) - 0.5) < 0.05
D = gl.random_gauge(4, 10, seed=0)
middle = (2 * np.eye(4) + D + inv(D)) / 4
assert np.allclose((B + B @ inv(D)) @ (A + D @ A) / 4, B @ middle @ A)

# %% [markdown]
# Rounding and averaging have taught us the same thing. How well a network stands up to a change in its numbers is a fact about the function *and* the gauge. That goes for changes that we only
# imagine, too. A minimum of the loss is called *sharp* if small disturbances of the weights raise the loss quickly, and it is tempting to read sharpness as a sign of how well the
# function will generalise. An exercise puts that to the test.
#
# ## Summary
#
# Rounding and averaging act on coordinates, so twins do not stay twins under them, and we may pick the twin that comes out best. The error of a rounded product
# depends on the lengths of the two vectors, which only a stretch can change, and on their peaks, which a random turn makes like those of normal noise. With one step for each vector,
# that rescues distilgpt2 in four bits, but the turn that matters most comes after a GELU and needs an extra layer. Averaging assumes that two networks share a gauge, and matching the units, which is free, removes most of the loss
# between two Digits networks. Which gauge is best depends on the operation, and a result about rounding, merging or sharpness should say in which gauge it was found.
#
# ## Exercises
#
# ::::{exercise} When a turn does not help
# :label: ex-using-the-gauge-turn
#
# *Pencil · easy · 10 minutes*
#
# What does a random turn in 768 dimensions do to the forecast error, if the entries of $w$ and $h$ are (a) independent standard normal numbers, or (b) all $+1$ or $-1$? (c) In case (b), what is
# the actual error before the turn?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The lengths do not change. What are the peaks before, and after?
# :::
# ::::
#
# :::{solution-start} ex-using-the-gauge-turn
# :class: dropdown
# :::
#
# (a) Nothing, on average. A turned standard normal vector is another standard normal vector, so the peaks are about 3.4 both before and after. (b) The peaks rise from 1 to
# about 3.4, and the forecast with them. (c) Zero, since every entry is exactly seven steps from zero. A random turn makes every vector ordinary, which helps only if it was worse than ordinary.

# %%
noise = np.random.default_rng(seed).normal(size=(2, 100, 768))  # H, then W
cases = {"normal": noise, "signs": np.sign(noise)}
for name, (H, W) in cases.items():
    was, now = (rules[g](H, W)["error"] for g in ["original", "turn"])
    print(f"{name}: error {was:.2f} before the turn, {now:.2f} after")

# %% tags=["claims"]
ratio = rules["turn"](*noise)["error"] / factors(*noise)["error"]
assert abs(ratio - 1) < 0.05 and was < 1e-10 and now > 0.15
assert abs(rules["turn"](*cases["signs"])["peak of h"] - 3.4) < 0.15


# %% [markdown]
# :::{solution-end}
# :::
#
# ::::{exercise} The best diagonal stretch
# :label: ex-using-the-gauge-stretch
#
# *Pencil · medium · 15 minutes*
#
# Let $a_j$ be the root mean square of coordinate $j$ over the hidden vectors, and $b_j$ the same over the rows of weights. Which gauge $D = \operatorname{diag}(s)$ makes
# the product of the two mean squared lengths least? Is it the one that gives every hidden coordinate the same size? What does it do to our $h = (66, 4)$ and $w = (1, 1)$?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The product is $\bigl(\sum_j s_j^2 a_j^2\bigr) \bigl(\sum_j b_j^2 / s_j^2\bigr)$. Use the Cauchy–Schwarz inequality.
# :::
# ::::
#
# :::{solution-start} ex-using-the-gauge-stretch
# :class: dropdown
# :::
#
# The product is at least $\bigl(\sum_j a_j b_j\bigr)^2$, with equality when $s_j a_j$ is proportional to $b_j / s_j$. So $s_j = \sqrt{b_j / a_j}$, which gives each coordinate the same size in the vectors as in the
# weights. It goes only half way to evening out the hidden coordinates, and leaves the other half of the trouble to the weights. Our two vectors both become
# $(\sqrt{66}, 2)$, and both keep their second entry when rounded.
#
# We try it on the model, fitting the stretch to the very tokens that are scored, which flatters it. A small addition to $a_j^2$ guards against units that are silent on this text.

# %%
def stretched(H, W):
    a, b = np.hypot(rms(H, axis=0), 0.1 * rms(H)), rms(W, axis=0)
    s = np.sqrt(b / a)
    return H * s, W / s


shorter = [factors(*stretched(*x))["lengths"] for x in seen]
shorter = np.median(shorter / table.loc["original"].lengths)
evened = perplexity(lambda H, W: rounded(*stretched(H, W)))
print(f"lengths times {shorter:.2f}; perplexity {evened:.0f}")

# %% tags=["claims"]
assert 0.7 < shorter < 0.9 and 3 * twins.mean() < evened < 0.85 * plain
assert quantise(np.array([66**0.5, 2]))[1] > 0


# %% [markdown]
# It helps, but far less than a turn. In its favour, it folds into the weights everywhere except after the GELU. Moving the difficulty from the vectors to the weights in this way is the
# idea of SmoothQuant {cite:p}`xiao2022`, which is meant for eight bits.
#
# :::{solution-end}
# :::
#
# ::::{exercise} As sharp as you please
# :label: ex-using-the-gauge-sharp
#
# *Code · medium · 20 minutes*
#
# Small independent noise of variance $\sigma^2$ in every parameter raises a smooth loss, on average, by $\sigma^2/2$ times the trace of its Hessian, the matrix of second derivatives. So that trace is a common measure of
# sharpness. Estimate it for the training loss of the Digits network's twins with $D = cI$, for $c = 1/\kappa$, 1 and $\kappa$. Explain the result. Would rounding the weights with `quantise` tell these twins apart?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The trace of a matrix $M$ is the mean of $v^\top M v$ over standard normal vectors $v$, and `torch.autograd.functional.vhp` multiplies a Hessian by a vector. Which layer's weights has the gauge made small?
# :::
# ::::

# %% tags=["starter"]
def my_sharpness(net):
    return 0.0  # replace this, using digits.train_inputs and train_labels


for c in [1 / kappa, 1, kappa]:
    print(f"c = {c:g}: {my_sharpness(sites[0].twin(c * np.eye(64))):.1f}")


# %% [markdown]
# :::{solution-start} ex-using-the-gauge-sharp
# :class: dropdown
# :::

# %%
def training_loss(A, a, W, b):
    logits = (digits.train_inputs @ A.T + a).relu() @ W.T + b
    labels = torch.tensor(digits.train_labels)
    return torch.nn.functional.cross_entropy(logits, labels)


def sharpness(net):
    """Yield 100 estimates of the Hessian's trace."""
    theta, rng = tuple(net.parameters()), np.random.default_rng(seed)
    for _ in range(100):
        v = tuple(torch.tensor(rng.normal(size=p.shape)).float() for p in theta)
        _, curved = torch.autograd.functional.vhp(training_loss, theta, v)
        yield sum((x * y).sum().item() for x, y in zip(v, curved, strict=True))


# %%
scaled = {c: sites[0].twin(c * np.eye(64)) for c in [1 / kappa, 1, kappa]}
traces = {c: np.array([*sharpness(net)]) for c, net in scaled.items()}
for c, each in traces.items():
    print(f"c = {c:g}: {each.mean():.1f} ± {each.std() / 10:.1f}")

# %% tags=["claims"]
small, trained, large = (each.mean() for each in traces.values())
assert 35 < small / trained < 65 and 35 < large / trained < 65
rough = []
for net in scaled.values():
    A, a, W, b = (p.detach() for p in net.parameters())
    A, W = (torch.tensor(quantise(each.numpy())) for each in (A, W))
    rough.append(training_loss(A, a, W, b).item())
assert np.allclose(rough, rough[1], rtol=0.01)

# %% [markdown]
# Both twins are some fifty times sharper than the original, and all three compute one function. This gauge folds: it multiplies the first layer by $c$ and the readout's weights by $1/c$. Noise of a fixed
# size matters more to whichever has shrunk, so the first layer's share of the trace is divided by $c^2$, and that of the readout's weights is multiplied by $c^2$. Either way the total grows without limit.
# {cite:t}`dinh2017` use such symmetries to argue that most measures of sharpness cannot by themselves explain generalisation.
#
# Our rounding cannot tell the twins apart, since its step shrinks with the weights. A measure of sharpness can be repaired in the same way, by scaling the noise to each weight.
#
# :::{solution-end}
# :::
#
# ::::{exercise} An index of one bit per coordinate
# :label: ex-using-the-gauge-index
#
# *Open-ended · hard · 20 minutes*
#
# A search engine stores a vector for each document, and returns the ten that have the largest dot product with a query. To save memory it keeps only the *signs* of the documents' coordinates; the queries stay exact. Let the documents be the Digits
# training images' hidden vectors, scaled to length 1, and the queries those of the test images. Design a gauge that finds as many of the true ten as you can. Is whitening a good choice?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# A query reads a document as $w$ reads $h$, so it takes $D^{-\top}$. Subtracting one vector from all the documents changes no ranking. Then think of lengths and peaks, and of
# {prf:ref}`prop-training-balanced`.
# :::
# ::::

# %% tags=["starter"]
stored = networks.activations(digits.model, "relu", digits.train_inputs)
stored = stored / norm(stored, axis=1, keepdims=True)
my_gauge = np.eye(64)  # replace this by your design
signs = np.where(stored @ my_gauge.T > 0, 1, -1)
true = np.argsort(digits.hidden @ stored.T)[:, -10:]
mine = np.argsort(digits.hidden @ inv(my_gauge) @ signs.T)[:, -10:]
print(f"found {(true[:, :, None] == mine[:, None]).any(axis=2).mean():.0%}")


# %% [markdown]
# :::{solution-start} ex-using-the-gauge-index
# :class: dropdown
# :::
#
# Here is one answer. We centre the documents, stretch to make the lengths small, and finish with a random turn. Write $C$ for the documents' covariance and $\Sigma$ for the queries' second moment, which we
# estimate from the training images. As in the diagonal case, the product of the lengths is least when the two sides are balanced, $DCD^\top = D^{-\top} \Sigma D^{-1}$, and
# $D = (\Sigma^{1/2} C\, \Sigma^{1/2})^{-1/4}\, \Sigma^{1/2}$ makes them so: it whitens the queries, and then goes half way to whitening the documents.

# %%
def power(M, p):
    values, V = np.linalg.eigh(M)
    return V * values.clip(1e-12) ** p @ V.T


sample = networks.activations(digits.model, "relu", digits.train_inputs)
sample = sample.astype(float)
documents = sample / norm(sample, axis=1, keepdims=True)
C, root = np.cov(documents.T), power(sample.T @ sample / len(sample), 0.5)
stretches = {"none": np.eye(64), "whitening": power(C, -0.5)}
stretches["balanced"] = power(root @ C @ root, -0.25) @ root


# %%
def best_ten(scores):
    return np.argpartition(scores, -10)[:, -10:]


def recall(documents, D):
    signs = np.where(documents @ D.T > 0, 1.0, -1.0)
    true = best_ten(digits.hidden @ documents.T)
    found = best_ten(digits.hidden @ inv(D) @ signs.T)
    return (true[:, :, None] == found[:, None]).any(axis=2).mean()


# %%
centred, recalls = documents - documents.mean(axis=0), {}
print(f"as trained: {recall(documents, np.eye(64)):.2f}")
finishes = [gl.random_gauge(64, kappa=1, seed=seed + i) for i in range(5)]
for name, M in stretches.items():
    recalls[name] = r = np.array([recall(centred, Q @ M) for Q in finishes])
    print(f"centred and turned, stretch {name}: {r.mean():.2f} ± {r.std():.2f}")

# %% tags=["claims"]
assert abs(recall(documents, np.eye(64)) - 0.4) < 0.04
means = [each.mean() for each in recalls.values()]
assert np.allclose(means, [0.44, 0.23, 0.55], atol=0.04)
assert means[2] > 0.5
M = stretches["balanced"]
assert np.allclose(M @ C @ M.T, inv(M).T @ root @ root @ inv(M), atol=1e-6)

# %% [markdown]
# Centring and turning gain a little, and the balanced stretch takes us from about 40% to more than half. Whitening is much worse than doing nothing. It spends as many bits on the faintest direction as on the strongest, though
# the queries hardly look there. The documents' gauge is applied once, when the index is built, but each query needs one extra product. You might do better still by learning the turn, as {cite:t}`gong2013` do.
#
# :::{solution-end}
# :::
#
# ## Further reading
#
# {cite:t}`ashkboos2024quarot`, in QuaRot, rotate large language models to remove their outliers without changing their outputs, and then quantise the weights and activations to four bits. Our experiment is a small
# version of that idea. Our dense turn costs as much as one of the model's smaller layers; theirs are Hadamard matrices, which repeat our sum and difference and are much quicker to apply. {cite:t}`elhage2023` ask why a transformer's coordinates have outliers at all, and provisionally blame Adam, which we saw picking out the axes in [Training](training.md).
# {cite:t}`ainsworth2022` give three ways to match the units of two networks, try them on much larger ones than ours, and also give a case in which matching is not enough. The [next chapter](your-own-model.md) hands the
# book's tools over to you, for a model of your own.
