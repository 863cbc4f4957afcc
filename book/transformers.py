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
# # Transformers: which gauges exist?
#
# Take a pretrained language model, and add 10 to every entry of one of its weight matrices. In the
# middle of the network, the mean cosine between two tokens leaps from about a half to nearly 1. The
# model goes on writing exactly the same text. Now try something that sounds gentler: rotate those
# same hidden vectors, and undo the rotation wherever they are read. The model breaks.
#
# {cite:t}`cain2026` inserts a gauge at one layer of a small network, and leaves open what happens in
# transformers. We will find out by editing the weights of a real one. No layer may be inserted: the
# edited model, the *twin*, must run the same code as the original.
#
# :::{admonition} In this chapter
# :class: note
#
# You will learn which gauges a transformer allows where, and so which measurements of its geometry
# can change while its function does not.
#
# **Paper:** the open question of §8. **Time:** 70 minutes to read, 5 for your turn, and 50 for the exercises.
# **Needs:** the `transformers` package, 4 GB of memory, and one download of `distilbert/distilgpt2` (350 MB).
# :::

# %%
import copy
import warnings
from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import gaugelib as gl
from gaugelib import figures, networks

torch.set_grad_enabled(False)  # we edit weights, and train nothing
figures.use_style()

# %% tags=["settings"]
kappa = 10  # the strength of the gauges in the heads, and in Llama's stream
seed = 0  # draws every gauge, and the small Llama at the end

# %% [markdown]
# ## A transformer in one picture
#
# Our model, a small GPT-2, cuts text into *tokens*, which are words or pieces of words. It gives each
# a vector $h$ of $d = 768$ numbers, the sum of an *embedding* of the token and one of its position.
# This vector is the *residual stream*, and the layers only ever add to it.
#
# Each of six *blocks* adds to the stream twice. First comes *attention*, which lets a token collect
# information from earlier ones, and then a two-layer perceptron (MLP), which treats each token alone.
# Each reads a copy of the stream that a *LayerNorm* has brought to a standard size. Last come one more
# LayerNorm and a linear readout $W$, whose logits score the candidates for the next token.

# %% mystnb={"figure": {"caption": "The model, with one of its six blocks drawn. Attention and the MLP have private spaces inside them, but every layer shares the stream.", "name": "fig-transformers-block"}, "image": {"alt": "A horizontal residual stream runs from the embeddings to a final LayerNorm and readout. Two branches leave it and add back to it, one through LayerNorm and attention, one through LayerNorm and an MLP."}} tags=["hide-input"]
fig, ax = plt.subplots(figsize=(figures.WIDTH, 1.7))
ax.set(xlim=(0, 100), ylim=(-6, 20))
ax.axis("off")
box = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": figures.INK}
centred_text = {"ha": "center", "va": "center", "size": 9}
ax.plot([6, 95], [0, 0], color=figures.ORIGINAL, lw=4)
for x, label in [(16, "attention"), (47, "MLP")]:
    ax.plot([x, x, x + 21, x + 21], [0, 16, 16, 4], color=figures.INK, lw=1)
    ax.plot(x + 21, 3.6, "v", color=figures.INK)
    ax.text(x, 8, "LayerNorm", bbox=box, **centred_text)
    ax.text(x + 11, 16, label, bbox=box, **centred_text)
    ax.text(x + 21, 0, "+", bbox=box | {"boxstyle": "circle"}, **centred_text)
for x, label in [(6, "embeddings"), (79, "LayerNorm"), (95, "readout")]:
    ax.text(x, 0, label, bbox=box, **centred_text)
ax.text(52, -3.5, "residual stream", color=figures.ORIGINAL, **centred_text)
plt.show()

# %% [markdown]
# We load the model in 64 bits, to tell an exact edit from a close one.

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
model = model.double()

# %% [markdown]
# Our text is the prose in scikit-learn's data set descriptions, which varies a little between
# versions, as your numbers may. We cut it into 16 passages, and drop each one's first token, which has no context.

# %%
folder = files("sklearn.datasets.descr")
names = sorted(f.name for f in folder.iterdir() if f.name.endswith(".rst"))
text = "\n\n".join((folder / name).read_text("utf-8") for name in names)
paragraphs = [each.split() for each in text.split("\n\n")]
prose = [" ".join(p) for p in paragraphs if len(p) >= 15 and p[0].istitle()]
prose = [p for p in prose if p[0].isalpha()]  # no tables or lists
tokens = torch.tensor(tokenizer.encode(" ".join(prose))[: 16 * 129])
tokens = tokens.reshape(16, 129)

# %% [markdown]
# While memory is free, we let [`networks.sites`](api.md#the-gauges-of-a-model) search one block for gauges. We will read its answer once we have our own.

# %%
found = networks.sites(
    model, tokens[:1, :12], within="transformer.h.2", progress=False
)


# %%
def hidden_states(net, passage):
    """The stream entering each block, then what the readout sees."""
    out = net.transformer(passage[None], output_hidden_states=True)
    return torch.cat(out.hidden_states)[:, 1:]  # (layer, token, coordinate)


states = torch.cat([hidden_states(model, each) for each in tokens], dim=1)
stream, last = states[:-1], states[-1]
print("(layer, token, coordinate):", tuple(stream.shape))


# %% [markdown]
# Every twin faces the same test: we compare all the logits on a short passage, and let it continue a prompt.

# %%
def behaviour(net):
    prompt = torch.tensor([tokenizer.encode("The best way to learn is")])
    written = net.generate(prompt, max_new_tokens=8, do_sample=False)
    return net(tokens[:1, :24]).logits, tokenizer.decode(written[0])


def compare(twin):
    twin_logits, twin_sentence = behaviour(twin)
    gap = (twin_logits - logits).abs().max()
    print(f"logits move by up to {gap:.3g}\n{twin_sentence!r}")
    return gap, twin_sentence


logits, sentence = behaviour(model)
print(repr(sentence))


# %% [markdown]
# Copies are large, so we reset one twin between edits.

# %%
def reset(net):
    net.lm_head.bias = None  # in case an edit has added one
    net.load_state_dict(model.state_dict())


twin = copy.deepcopy(model)

# %% tags=["claims"]
assert len(stream) == 6 and last.shape == (2048, 768)
assert model.config.n_head == 12

# %% [markdown]
# ## Inside attention, every gauge
#
# Attention is twelve *heads* working side by side. From the normalised vector of token $i$, a head
# computes by affine maps a *query* $q_i$, a *key* $k_i$ and a *value* $v_i$, each of 64 numbers. It
# matches the query against the keys of the tokens so far, averages their values accordingly, and
# adds the result to the stream through an output matrix $W_O$:
#
# $$
# a_{ij} = \operatorname{softmax}_{j \le i}\bigl(q_i^\top k_j / \sqrt{64}\bigr),
# \qquad
# \text{output}_i = W_O \sum_{j \le i} a_{ij}\, v_j .
# $$
#
# The values never pass through the softmax. They are only averaged, and a matrix commutes with an
# average. Keys and queries do reach it, but only as dot products. So for any invertible $D$,
#
# $$
# (W_O D^{-1}) \sum_j a_{ij}\, D v_j = W_O \sum_j a_{ij}\, v_j ,
# \qquad
# (D^{-\top} q_i)^\top (D k_j) = q_i^\top k_j .
# $$
#
# This is the gauge symmetry $(WD^{-1})(Dh) = Wh$, twice in every head {cite:p}`elhage2021`, and each
# $D$ merges into weights that are already there. Mind two traps: a bias must be transformed too, and
# GPT-2 stores weights as (inputs, outputs), the transpose of `torch.nn.Linear`.

# %%
rng = np.random.default_rng(seed)


def gauge(d, kappa):
    return torch.tensor(gl.random_gauge(d, kappa, seed=rng))


def write(layer, D, part=slice(None)):
    """Make a layer put out Dy where it put out y."""
    layer.weight[:, part] = layer.weight[:, part] @ D.T
    layer.bias[part] = D @ layer.bias[part]


def read(layer, D, part=slice(None)):
    """Make a layer treat Dx as it treated x."""
    layer.weight[part] = torch.linalg.solve(D.T, layer.weight[part])


# %% [markdown]
# One layer, `c_attn`, computes all the queries, then the keys, then the values. We give every
# head two random gauges of its own, with $\kappa = 10$.

# %%
parts = torch.arange(3 * 768).reshape(3, 12, 64)  # (q k v, head, coordinate)
reset(twin)
for block in twin.transformer.h:
    for q, k, v in parts.transpose(0, 1):
        D = gauge(64, kappa)
        write(block.attn.c_attn, D, v)
        read(block.attn.c_proj, D, v - 2 * 768)  # this head's rows of W_O
        D = gauge(64, kappa)
        write(block.attn.c_attn, D, k)
        write(block.attn.c_attn, D.inverse().T, q)
gap, written = compare(twin)

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence


# %% [markdown]
# The function is intact. Now look at the fourth block's keys and values.

# %%
def qkv(net):
    block = net.transformer.h[3]
    return block.attn.c_attn(block.ln_1(stream[3]))


before, after = qkv(model), qkv(twin)
heads = pd.DataFrame(
    {"kind": kind} | vars(gl.distortion(before[:, p], after[:, p], k=1))
    for kind, columns in [("keys", parts[1]), ("values", parts[2])]
    for p in columns
).groupby("kind")[["mean_abs_delta_cos", "top1_flip_rate"]]
heads.agg(["mean", "std"]).round(2)  # over the twelve heads

# %% tags=["claims"]
assert heads.mean()["top1_flip_rate"].between(0.3, 0.55).all()
assert heads.mean()["mean_abs_delta_cos"].between(0.05, 0.15).all()
assert torch.allclose(
    after[:, parts[2, 0]] @ twin.transformer.h[3].attn.c_proj.weight[:64],
    before[:, parts[2, 0]] @ model.transformer.h[3].attn.c_proj.weight[:64],
)

# %% [markdown]
# Cosines move by about 0.1, and around two tokens in five have a *flip*, a new nearest neighbour.
# The cosine between two keys, or two values, is no fact about the model's function. The vectors
# $W_O v_j$ look safer, since $D$ cancels in them.
#
# :::{predict}
# Add a fixed vector $t$ to one head's values, and subtract $W_O t$ from the bias that follows $W_O$. What changes?
#
# - [x] The cosines of the $W_O v_j$
#   Each gains $W_O t$, which is removed only afterwards.
# - [ ] The logits, since attention differs between tokens
#   It does, but every token's weights add up to 1, so each receives exactly $W_O t$.
# - [ ] Neither the cosines nor the logits, as with $D$
#   $D$ was undone inside $W_O$. The shift is undone after it.
# :::

# %%
reset(twin)
attn, v = twin.transformer.h[3].attn, parts[2, 0]  # the first head
W_O, t = attn.c_proj.weight[:64].T, torch.full([64], 3.0).double()
outputs = qkv(twin)[:, v] @ W_O.T
attn.c_attn.bias[v] += t
attn.c_proj.bias -= W_O @ t
moved = qkv(twin)[:, v] @ W_O.T
gap, written = compare(twin)


# %%
def mean_cosine(H):
    """Mean over distinct pairs, from the length of the sum of unit vectors."""
    n, total = len(H), (H / H.norm(dim=1, keepdim=True)).sum(dim=0)
    return float((total @ total - n) / (n * (n - 1)))


print(f"mean cosine {mean_cosine(outputs):.2f} → {mean_cosine(moved):.2f}")

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence
assert 0.1 < mean_cosine(outputs) < 0.3, "Predict: The cosines"
assert mean_cosine(moved) > 0.9, "Predict: The cosines"
assert torch.allclose(moved - moved.mean(dim=0), outputs - outputs.mean(dim=0))

# %% [markdown]
# The logits stay, and the mean cosine, which measures [anisotropy](embedding-similarity.md#anisotropy-made-and-removed), goes
# from about 0.2 to above 0.9: the vectors now crowd into a narrow *cone*. So study the
# attention weights $a_{ij}$, or the $W_O v_j$ *centred over tokens*, which survive both edits.
#
# ## After a LayerNorm, diagonal gauges
#
# A LayerNorm subtracts from a vector the mean of its own $d$ coordinates, and scales what is left to
# length $\sqrt d$. It then multiplies by learned *gains* $g$ and adds a bias $b$. Write $\mathbf 1$ for
# the vector of ones, and $P = I - \mathbf 1 \mathbf 1^\top / d$ for the projection that removes the
# coordinate mean. Apart from a tiny constant that guards the division,
#
# $$
# \operatorname{LayerNorm}(h) = \operatorname{diag}(g)\, N(h) + b,
# \qquad
# N(h) = \sqrt d\, \frac{Ph}{\lVert Ph \rVert}.
# $$
#
# :::{admonition} Your turn
# :class: your-turn
#
# The rest of the chapter turns on $N$. Write it, without the tiny constant, for a matrix with one token in each row.
# :::

# %% tags=["your-turn"]
import numpy as np


def normalise(H):
    """Return N(h) for each row h of H, an (n, d) array."""
    # BEGIN SOLUTION
    centred = H - H.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.sqrt(H.shape[1]) * centred / lengths
    # END SOLUTION


from operator import call as check


def three_tokens():
    return np.array([[1.0, 2, 3, 6], [0, 5, -1, 4], [9, -7, 2, 0]])


@check
def each_row_loses_its_own_mean():
    Z = normalise(three_tokens())
    assert np.shape(Z) == (3, 4), "return an array with the shape of H"
    assert not np.allclose(np.mean(Z, axis=0), 0), (
        "take the mean over a row's coordinates (axis=1), not over the tokens"
    )
    assert np.allclose(np.mean(Z, axis=1), 0), (
        "subtract each row's own mean, and divide the whole row by one number"
    )


@check
def each_row_has_length_root_d():
    lengths = np.linalg.norm(normalise(three_tokens()), axis=1)
    assert not np.allclose(lengths, 1), "multiply the unit vector by √d"
    assert not np.allclose(lengths, 3**0.5), (
        "the length should be √d, where d is H.shape[1]: not √n or √(d - 1)"
    )
    assert np.allclose(lengths, 2), (
        "divide each row by its own length, measured after centring, and "
        "multiply by √d"
    )


@check
def shifts_and_scales_are_forgotten():
    h = np.array([1.0, 0, -1])
    Z = normalise(np.array([h, h + 1, 5 * h, -h]))
    expected = abs(np.max(Z)) * np.array([h, h, h, -h])  # of any one length
    assert np.any(Z) and np.allclose(Z, expected, atol=1e-4), (
        "N(h) points the same way as Ph, so h, h + 1 and 5h all give one result"
    )


# %% [markdown]
# A diagonal $D$ merges into $g$ and $b$, and the next linear layer can undo it. That matters most at
# the final LayerNorm, whose output `transformers` hands you as the last hidden state. Choosing
# $D = \operatorname{diag}(g)^{-1}$ *folds* the gains into the readout, and leaves gains of 1.

# %%
def rescale_last(net, s):
    """Apply D = diag(s) after the final LayerNorm."""
    net.transformer.ln_f.weight *= s
    net.transformer.ln_f.bias *= s
    net.lm_head.weight /= s


gain, bias = model.transformer.ln_f.weight, model.transformer.ln_f.bias
reset(twin)
rescale_last(twin, 1 / gain)
gap, written = compare(twin)

# %% tags=["claims"]
assert gap > 1 and written != sentence
assert twin.lm_head.weight is twin.transformer.wte.weight
assert np.allclose(
    normalise(stream[3].numpy()),
    torch.nn.functional.layer_norm(stream[3], [768], eps=0),
)


# %% [markdown]
# This is a different model. GPT-2 *ties* its weights: the readout and the token embeddings are one
# matrix, so in editing the way out we also edited the way in. The cure is to give the readout its own copy.

# %%
def untie(net):
    net.lm_head.weight = torch.nn.Parameter(net.lm_head.weight.clone())
    net.config.tie_word_embeddings = False


untie(twin)
reset(twin)
rescale_last(twin, 1 / gain)
gap, written = compare(twin)
for i in [gain.argmin(), gain.argmax()]:  # the two extremes
    print(f"gain {gain[i]:.3f}, with bias {bias[i]:.1f}")
print(f"mean cosine as trained: {mean_cosine(last):.3f}")

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence
seen = hidden_states(twin, tokens[0])[-1]
assert torch.allclose(seen, last[:128] / gain, atol=1e-7)
assert not torch.allclose(seen, last[:128], atol=1e-7)

# %% [markdown]
# Now the edit is exact. As trained, the last hidden states lie in a narrow cone. We fold our stored
# vectors, and for comparison also *equalise* them, dividing each coordinate by its root mean square over the tokens.
#
# :::{predict}
# Folding makes the last hidden state $N(h) + b/g$, dividing entry by entry. What happens to the cone?
#
# - [ ] It opens wide
#   Large gains could have made the cone. But look at what a tiny gain does to $b/g$.
# - [ ] It stays as it was
#   The readout undoes $D$. The cosine does not.
# - [x] It narrows further
#   Tiny gains make $b/g$ long, and every token carries that same offset.
# :::

# %%
rms = last.square().mean(dim=0).sqrt()
views = {"as trained": last, "gain folded": last / gain}
views["equalised"] = last / rms
cone = {name: mean_cosine(H) for name, H in views.items()}
for name, s in [("gain folded", gain.abs()), ("equalised", rms)]:
    print(f"{name}: mean cosine {cone[name]:.3f}, κ = {s.max() / s.min():.0f}")

offset = bias / gain
bare = last / gain - offset
print(f"length of b/g: {offset.norm():.0f}, and of N(h): {768**0.5:.0f}")
print(f"mean cosine of N(h) alone: {mean_cosine(bare):.3f}")

# %% tags=["claims"]
assert cone["gain folded"] > 0.99, "Predict: It narrows"
assert cone["equalised"] < 0.3 and 0.85 < cone["as trained"] < 0.98
for name, s in [("gain folded", gain.abs()), ("equalised", rms)]:
    flips = gl.distortion(last, views[name], k=1).top1_flip_rate
    assert flips > 0.3 and s.max() / s.min() > 100
assert offset.norm() > 3 * 768**0.5 and 0.8 < mean_cosine(bare) < 0.95
assert offset[gain.abs() < 0.1].norm() > 0.9 * offset.norm()

reset(twin)
rescale_last(twin, 1 / rms)
twin_logits, written = behaviour(twin)
assert (twin_logits - logits).abs().max() < 1e-7 and written == sentence
seen = hidden_states(twin, tokens[0])[-1]
assert torch.allclose(seen, last[:128] / rms, atol=1e-7)

# %% mystnb={"figure": {"caption": "The last hidden state in three models with the same logits. A diagonal gauge can close the narrow cone further, or open it wide. Counts are on a logarithmic scale.", "name": "fig-transformers-last"}, "image": {"alt": "Three histograms of cosines between tokens. As trained, they pile up above 0.9 with a long tail towards -1. With the gain folded they form a spike at 1. With coordinates equalised they peak at a small positive value."}} tags=["hide-input"]
pairs = np.triu_indices(len(last), k=1)
fig, axes = plt.subplots(1, 3, figsize=(figures.WIDTH, 2.4), sharey=True)
for ax, (name, H) in zip(axes, views.items(), strict=True):
    colour = figures.ORIGINAL if H is last else figures.GAUGED
    ax.hist(gl.cosine(H)[pairs], 80, range=(-1, 1), color=colour, log=True)
    ax.set(title=f"{name}: mean {cone[name]:.3f}", xlabel="cosine")
axes[0].set_ylabel("number of pairs")
plt.show()

# %% [markdown]
# The shared offset swamps $N(h)$, and the cone all but closes. One function has a mean cosine above
# 0.99, or below 0.3, as we please. These are strong gauges, with $\kappa$ over 100, yet folding is mere bookkeeping.
#
# ## The residual stream
#
# The additions carry the stream from block to block, so one gauge must serve the whole network.
# Writing $Dh$ is easy: multiply everything that is added, embeddings included, by $D$. Reading is
# hard, because $N$ comes before any matrix that could undo $D$.
#
# Try it by hand with $d = 3$. The vectors $(1, 0, -1)$ and $(2, 1, 0)$ differ by $\mathbf 1$, so $N$
# cannot tell them apart. Negate the last coordinate, an orthogonal map, and they become $(1, 0, 1)$
# and $(2, 1, 0)$, which $N$ sends to different directions. No invertible matrix can make them equal
# again. For a gauge to get through, $N(Dh)$ must be a fixed linear function of $N(h)$.
#
# :::{prf:proposition} What passes through a LayerNorm
# :label: prop-transformers-norm
#
# Let $d \ge 3$ and let $D$ be invertible. There is a matrix $M$ with $N(Dh) = M N(h)$, wherever both
# sides are defined, if and only if
#
# $$
# D = c\,Q + \mathbf 1 u^\top
# $$
#
# for a number $c > 0$, a vector $u$, and an orthogonal $Q$ with $Q\mathbf 1 = \mathbf 1$.
# :::
#
# :::{prf:proof}
# Such a $Q$ commutes with $P$, and $P\mathbf 1 = 0$, so $PDh = c\,QPh$. Dividing by the length gives
# $N(Dh) = Q N(h)$.
#
# For the converse, we first find $Q$. The values of $N$ fill a sphere in the subspace perpendicular to
# $\mathbf 1$, and $M$ sends that sphere to itself. So $M$ keeps all lengths in the subspace, and agrees
# there with an orthogonal $Q$ that fixes $\mathbf 1$.
#
# Now $N(Dh) = QN(h)$ says that $PDh = c(h)\,QPh$, with a positive factor that might depend on $h$.
# To see that it does not, take $h$ and $h'$ for which $x = QPh$ and $y = QPh'$ are not parallel; $d \ge 3$
# leaves room for that. Since $PD$ is linear,
#
# $$
# c(h + h')\,(x + y) = c(h)\,x + c(h')\,y ,
# $$
#
# and comparing coefficients gives $c(h) = c(h')$, as the picture below shows. (If $x$ and $y$ are parallel,
# compare each with a third vector.)
#
# So $PD = c\,QP = c\,PQ$, or $P(D - cQ) = 0$. But $P$ removes only multiples of $\mathbf 1$, so each column of
# $D - cQ$ is such a multiple, and $D - cQ = \mathbf 1 u^\top$.
# :::

# %% mystnb={"figure": {"caption": "Why the factor cannot vary. Stretch two vectors (blue) by one factor, and their sum keeps its direction (dashed). Stretch them by different factors, and the sum turns, which no division by its length can repair.", "name": "fig-transformers-factor"}, "image": {"alt": "Two panels show vectors x and y, their stretched copies, and the sum of the copies. On the left both are doubled, and the sum lies on the dashed line through x plus y. On the right only x is doubled, and the sum falls below the line."}} tags=["hide-input"]
sides = np.array([[1.2, 0], [0.3, 1]])
fig, axes = plt.subplots(1, 2, figsize=(figures.WIDTH, 2.3))
for ax, factor, title, label in [
    (axes[0], 2, "equal factors", "$2x + 2y$"),
    (axes[1], 1, "unequal factors", "$2x + y$"),
]:
    longer = sides * [[2], [factor]]
    tip = longer.sum(axis=0)
    ax.plot(*np.outer(sides.sum(axis=0), [0, 2.3]), "--", c=figures.INK, lw=1)
    ax.plot(*np.array([longer[0], tip, longer[1]]).T, ":", c=figures.MUTED)
    for ends, colour in [
        ([*longer, tip], figures.GAUGED), (sides, figures.ORIGINAL)
    ]:
        for end in ends:
            arrow = {"arrowstyle": "-|>", "color": colour, "lw": 2}
            ax.annotate("", end, (0, 0), arrowprops=arrow | {"shrinkB": 0})
    ax.text(1.05, -0.3, "$x$", color=figures.ORIGINAL)
    ax.text(0, 0.9, "$y$", color=figures.ORIGINAL)
    ax.text(*tip + [0.1, -0.2], label, color=figures.GAUGED)
    ax.set(title=title, xlim=(-0.2, 4), ylim=(-0.4, 2.4), aspect="equal")
    ax.axis("off")
plt.show()

# %% tags=["claims"]
pair = np.array([[1.0, 0, -1], [2, 1, 0]])
assert np.allclose(*normalise(pair))
assert not np.allclose(*normalise(pair * [1, 1, -1]))

points = np.random.default_rng(0).normal(size=(50, 3))
cycle = np.eye(3)[[1, 2, 0]]  # orthogonal, and fixes 1
legal = 2 * cycle + np.array([0.3, -0.2, 0.5])
assert np.allclose(normalise(points @ legal.T), normalise(points) @ cycle.T)

# %% [markdown]
# So there are three ingredients: a uniform scale, which changes no cosine and which we leave aside
# (the tiny constant makes it slightly inexact); a *shear*, which adds $u^\top h$ to every coordinate; and a rotation or reflection that fixes
# $\mathbf 1$. Stretching one direction of $Ph$ more than another is ruled out.
#
# ### Shifts
#
# $N$ also ignores a constant multiple of $\mathbf 1$. Here is the edit from the opening paragraph,
# which needs no compensation, even with tied weights.

# %%
reset(twin)
twin.transformer.wpe.weight += 10  # the position embeddings
gap, written = compare(twin)

shifted = stream[3] + 10
was, now = mean_cosine(stream[3]), mean_cosine(shifted)
print(f"after 3 blocks: mean cosine {was:.2f} → {now:.2f}")

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence
assert torch.equal(twin.lm_head.weight, twin.transformer.wte.weight)
seen = hidden_states(twin, tokens[0])[:6]
assert torch.allclose(seen, stream[:, :128] + 10, atol=1e-7)
flips = gl.distortion(stream[3], shifted, k=1).top1_flip_rate
assert 0.4 < was < 0.6 and now > 0.95 and 0.05 < flips < 0.35


# %% [markdown]
# The extra $10 \cdot \mathbf 1$ rides down the whole stream, and no layer ever sees it. The cosine
# sees little else.
#
# ### Rotations and shears
#
# To rotate the stream by $Q$, we change every layer that writes to it, rotate each LayerNorm's bias,
# and let each reader undo $Q$. A shear concerns the writers only.

# %%
def readers(net):
    """Each LayerNorm inside a block, with the layer that it feeds."""
    for block in net.transformer.h:
        yield block.ln_1, block.attn.c_attn
        yield block.ln_2, block.mlp.c_fc


def gauge_stream(net, Q, u=0):
    """Make the stream hold Dh, for D = Q + 1 u^T, and its readers undo Q."""
    body, D = net.transformer, Q + u  # broadcasting adds u to every row
    body.wte.weight[:] = body.wte.weight @ D.T
    body.wpe.weight[:] = body.wpe.weight @ D.T
    for block in body.h:
        write(block.attn.c_proj, D)
        write(block.mlp.c_proj, D)
    for norm, layer in readers(net):
        norm.bias[:] = Q @ norm.bias
        layer.weight[:] = Q @ layer.weight  # read(), as Q is orthogonal
    body.ln_f.bias[:] = Q @ body.ln_f.bias
    net.lm_head.weight[:] = net.lm_head.weight @ Q.T


# %% [markdown]
# To draw a $Q$ that fixes $\mathbf 1$, take an orthonormal basis whose first vector lies along
# $\mathbf 1$, and mix only the other 767.
#
# :::{predict}
# This $Q$ passes through $N$, yet it is the rotation that breaks the model. What is to blame?
#
# - [ ] The additions to the stream
#   Every writer is rotated, and $Qh + Qy = Q(h + y)$.
# - [x] The gains
#   They act axis by axis, before the reader undoes $Q$.
# - [ ] The MLP's nonlinearity
#   It does act axis by axis, but only after the reader has undone $Q$.
# :::

# %%
def rotation(d):
    basis = torch.linalg.qr(torch.ones(d, 1).double(), mode="complete").Q
    return basis @ torch.block_diag(torch.eye(1), gauge(d - 1, 1)) @ basis.T


Q = rotation(768)
reset(twin)
gauge_stream(twin, Q)
gap, written = compare(twin)

# %% tags=["claims"]
assert gap > 1 and torch.allclose(Q.sum(dim=1), torch.ones(768).double())


# %% [markdown]
# We forgot the gains. The reader now computes $Q^\top \operatorname{diag}(g)\, Q$ where it needs
# $\operatorname{diag}(g)$. The two agree when the gains are all 1, so we fold them first. Perhaps any
# rotation will do now?

# %%
def fold(net):
    rescale_last(net, 1 / gain)
    for norm, layer in readers(net):
        layer.weight *= norm.weight[:, None]
        norm.bias /= norm.weight
        norm.weight.fill_(1)


reset(twin)
fold(twin)
gauge_stream(twin, gauge(768, kappa=1))  # orthogonal, but it moves 1
gap, written = compare(twin)

# %% tags=["claims"]
assert gap > 1

# %% [markdown]
# No. Each LayerNorm still deletes the component along $\mathbf 1$, which now holds something that the
# model was using. With the gains folded *and* $\mathbf 1$ fixed, the edit is exact, and we can add a shear.

# %%
u = torch.tensor(rng.normal(scale=0.05, size=768))
reset(twin)
fold(twin)
gauge_stream(twin, Q, u)
gap, written = compare(twin)

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence, "Predict: The gains"
seen = hidden_states(twin, tokens[0])[:6]
assert torch.allclose(seen, stream[:, :128] @ (Q + u).T, atol=1e-7)

# %% [markdown]
# ### What survives
#
# Shifts and shears change only the part of $h$ along $\mathbf 1$, and $Q$ preserves the angles of the
# rest. So the cosine between $Ph$ and $Ph'$ is the same in all these twins. This $P$ centres each
# vector on its own, and not over tokens. A head's $W_O v_j$ are sheared with the stream, so they need both kinds of centring.

# %%
P = torch.eye(768, dtype=torch.float64) - 1 / 768
sheared = stream[3] @ (Q + u).T
twins = {"as trained": stream[3], "shifted": shifted, "sheared": sheared}
for name, H in twins.items():  # mean cosines after 3 blocks
    print(f"{name:>10}: {mean_cosine(H):.3f}, after P {mean_cosine(H @ P):.3f}")

# %% tags=["claims"]
raw, invariant = gl.cosine(stream[3, :512]), gl.cosine(stream[3, :512] @ P)
for H in [shifted[:512], sheared[:512]]:
    assert abs(gl.cosine(H) - raw).max() > 0.2
    assert abs(gl.cosine(H @ P) - invariant).max() < 1e-9
for H in stream:
    kept = mean_cosine(H - H.mean(dim=1, keepdim=True))
    assert kept > 0.3 and abs(kept - mean_cosine(H)) < 0.01

# A head's centred outputs are sheared with the stream, and P undoes that.
block = twin.transformer.h[3]
values = block.attn.c_attn(block.ln_1(sheared[:128]))[:, parts[2, 0]]
theirs, ours = (
    H - H.mean(dim=0)
    for H in [values @ block.attn.c_proj.weight[:64], outputs[:128]]
)
assert abs(gl.cosine(theirs) - gl.cosine(ours)).max() > 0.1
assert abs(gl.cosine(theirs @ P) - gl.cosine(ours @ P)).max() < 1e-9

# %% [markdown]
# ## A map of the gauges
#
# Now for `networks.sites`. Knowing nothing of GPT-2, it traces which weights write and read each vector,
# and keeps the edits that leave the outputs alone.

# %% mystnb={"figure": {"caption": "The gauges that the search found in the third block. The heads are freest, with a matrix for each one's keys and another for its values. Everything on the blue lines shares one gauge, in which Q must fix the vector of ones; the search unties and folds as we did. GELU is the MLP's nonlinearity.", "name": "fig-transformers-map"}, "image": {"alt": "The residual stream runs down the left, and two loops leave and rejoin it, one through attention and one through the MLP. Labels give rotations, shears and shifts along the ones vector on the stream; diagonal matrices, permutations and shifts after each LayerNorm; any matrix and shift in the heads; and only permutations round the GELU."}} tags=["hide-input"]
families = found.set_index(["layer", "at"])["family"]
words = {
    "general": "any $D$", "signed-diagonal": "diagonal",
    "permutation": "permutation", "layernorm": r"$cQ + \mathbf{1}u^\top$",
    "any": "any shift", "ones": r"shift along $\mathbf{1}$",
}


def label(x, y, layer, at="output", join="\n", **style):
    family = families["transformer.h.2" + layer, at]
    count, first = len(family.blocks), family.blocks[0]
    lines = [f"{count} spaces of {first.size}:"] * (count > 1)
    lines += [words.get(kind, kind) for kind in sorted(family.kinds)]
    lines += [words[first.shifts]] if family.shifts else []
    style = {"ha": "center", "va": "bottom", "size": 9} | style
    ax.text(x, y, join.join(lines), color=figures.GAUGED, **style)


fig, ax = plt.subplots(figsize=(figures.WIDTH, 4))
ax.set(xlim=(0, 100), ylim=(-14, 53))
ax.axis("off")
box = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": figures.INK}
boxed = {"ha": "center", "va": "center", "size": 9, "bbox": box}
ax.plot([3, 3], [52, -13], color=figures.ORIGINAL, lw=4)
ax.plot(3, -13, "v", color=figures.ORIGINAL, ms=10)
label(6, 49, "", "input", ", ", ha="left")
for y, norm, first, middle, out in [
    (30, "ln_1", "attn.c_attn", "attention", "attn.c_proj"),
    (0, "ln_2", "mlp.c_fc", "GELU", "mlp.c_proj"),
]:
    ax.plot([16, 90], [y, y], color=figures.INK, lw=1)
    ax.plot([3, 16], [y, y], color=figures.ORIGINAL)
    ax.plot([90, 90, 3], [y, y - 8, y - 8], color=figures.ORIGINAL)
    ax.plot(7, y - 8, "<", color=figures.ORIGINAL)
    ax.text(3, y - 8, "+", **boxed | {"bbox": box | {"boxstyle": "circle"}})
    for x, name in [(16, norm), (40, first), (65, middle), (90, out)]:
        ax.text(x, y, name, **boxed)
    for x, *place in [(27, norm), (53, first), (77, out, "input")]:
        ax.plot([x, x], [y, y + 3], "o-", c=figures.GAUGED, lw=1, markevery=[0])
        label(x, y + 3.5, "." + place[0], *place[1:])
    label(53, y - 9, "." + out, join=", ", va="top")
plt.show()

# %% tags=["claims"]
on_stream = {"layernorm"}, "ones"
after_norm = {"signed-diagonal", "permutation"}, "any"
in_heads, in_mlp = ({"general"}, "any"), ({"permutation"}, "none")
by_hand = {  # at each layer's input and output
    "": [on_stream, on_stream],
    ".ln_1": [on_stream, after_norm],
    ".attn.c_attn": [after_norm, in_heads],
    ".attn.c_proj": [in_heads, on_stream],
    ".ln_2": [on_stream, after_norm],
    ".mlp.c_fc": [after_norm, in_mlp],
    ".mlp.c_proj": [in_mlp, on_stream],
}
assert len(found) == 2 * len(by_hand)
for row in found.itertuples():
    layer = row.layer.removeprefix("transformer.h.2")
    kinds, shifts = by_hand[layer][row.at == "output"]
    assert row.family.kinds == kinds
    assert {block.shifts for block in row.family.blocks} == {shifts}

# The search has found our own heads, and pairs each one's keys and queries.
spaces = families["transformer.h.2.attn.c_attn", "output"].blocks
q, k, v = ([(tuple(head),) for head in each] for each in parts.tolist())
ours = {*zip(k, q, strict=True), *((head, ()) for head in v)}
assert {(block.copies, block.duals) for block in spaces} == ours
(swap,) = families["transformer.h.2.attn.c_attn", "output"].swaps
assert swap.size == 12 and len(swap.copies) == 3 * 64

# %% [markdown]
# It agrees with us after the LayerNorms, and in the heads, whose keys and values are the 24 spaces. On the stream it also makes the
# scale exact, by rescaling each LayerNorm's tiny constant. It adds swaps of whole heads; permutations, which after a LayerNorm take the whole stream with them; and some
# shifts that a bias absorbs or the softmax ignores. Like our list, the map is a lower bound.
#
# Which of these gauges matter to a measurement? We make five kinds of edit at five places, and count the
# flips among 512 tokens.

# %% mystnb={"figure": {"caption": "What each edit does to the logits and to the neighbours. Exact edits (orange) and failures lie many orders of magnitude apart, and the flips cannot tell which is which. We edit one head, 64 of an MLP's units, the stream with its gains folded, or the final LayerNorm alone. Every rotation here fixes the vector of ones, and every shift is along it. Permuting or rotating the last hidden state would mean turning the whole stream too, and to shift it we lend the readout a bias.", "name": "fig-transformers-places"}, "image": {"alt": "A table of five places by five kinds of edit. Each cell gives the change in the logits and the share of flips, and is orange if the edit is a gauge. Permutations and rotations cause no flips, whether they are gauges or not."}} tags=["hide-input"]
places = ["keys", "values", "MLP units", "residual stream", "last hidden state"]
kinds = ["permutation", "shift", "diagonal", "rotation", "any matrix"]
body, block = model.transformer, model.transformer.h[3]
q, k, v = parts[:, 0]
units = []
with block.mlp.c_fc.register_forward_hook(lambda _, x, y: units.append(y)):
    body(tokens[:4])
units = units[0][:, 1:, :64].flatten(0, 1)
vectors = [before[:512, k], before[:512, v], units, stream[3, :512], last[:512]]


def five_edits(d):  # matrices (kind, d, d) and shifts (kind, 1, 1)
    eye = torch.eye(d).double()
    stretch = eye * kappa ** torch.linspace(-0.5, 0.5, d).double()
    D = [eye[rng.permutation(d)], eye, stretch, rotation(d), gauge(d, kappa)]
    return torch.stack(D), 3 * eye[1, :5, None, None]


def hooks(place, D, t):
    """Do to a batch of five what edited weights would do, but much faster."""
    def writes(layer, M, t=0, part=slice(None)):
        def hook(layer, x, y):
            y[..., part] = y[..., part] @ M.mT + t
        return layer.register_forward_hook(hook)

    def reads(layer):
        def hook(layer, x):
            x[0][..., :len(D[0])] = (x[0][..., :len(D[0])] - t) @ undo.mT
        return layer.register_forward_pre_hook(hook)

    def folded(norm, x, y):  # undo D before the gain acts
        g, b = norm.weight, norm.bias
        return ((y - b) / g) @ undo.mT * g + b

    def final(norm, x, y):  # with gain Dg and bias Db + t
        return (y - bias) / gain * (D @ gain)[:, None] + (D @ bias)[:, None] + t

    attn, mlp, undo = block.attn, block.mlp, D.inverse()
    if place == "keys":
        queries = writes(attn.c_attn, undo.mT, part=q)
        return [writes(attn.c_attn, D, t, k), queries]
    if place == "values":
        return [writes(attn.c_attn, D, t, v), reads(attn.c_proj)]
    if place == "MLP units":
        return [writes(mlp.c_fc, D, t, slice(64)), reads(mlp.c_proj)]
    if place == "last hidden state":
        return [body.ln_f.register_forward_hook(final), reads(model.lm_head)]
    norms = [body.ln_f, *(norm for norm, _ in readers(model))]
    writers = [part.c_proj for b in body.h for part in (b.attn, b.mlp)]
    return [
        writes(body.drop, D, t),  # the summed embeddings
        *(writes(layer, D) for layer in writers),
        *(norm.register_forward_hook(folded) for norm in norms),
    ]


moves, flips = np.zeros((2, 5, 5))
edits = {d: five_edits(d) for d in [64, 768]}
for row, (place, H) in enumerate(zip(places, vectors, strict=True)):
    D, t = edits[H.shape[1]]
    handles = hooks(place, D, t)
    try:
        edited = model(tokens[:1, :12].expand(5, -1)).logits
    finally:
        for handle in handles:
            handle.remove()
    moves[row] = (edited - logits[:, :12]).abs().amax(dim=(1, 2))
    nearest = [gl.neighbors(each, k=1) for each in [H, *(H @ D.mT + t)]]
    flips[row] = [(each != nearest[0]).mean() for each in nearest[1:]]

measured = dict(logits=moves, flips=flips, tolerance=1e-6)
fig, ax = plt.subplots(figsize=(figures.WIDTH, 3))
for (row, column), move in np.ndenumerate(moves):
    words = f"logits {move:.0e}\nflips {flips[row, column]:.0%}"
    box = {"fc": figures.GAUGED, "alpha": 0.25 * (move <= 1e-6), "lw": 0}
    ax.text(column, row, words, ha="center", va="center", size=9, bbox=box)
ax.set(xticks=range(5), xticklabels=kinds, xlim=(-0.5, 4.5))
ax.set(yticks=range(5), yticklabels=places, ylim=(4.5, -0.5))
ax.grid(False)
figures.live(
    "places", measured, still=fig,
    alt="A block diagram of the model. Choose a place and a kind of edit, to "
    "see the measured change in the logits and in the nearest neighbours.",
)

# %% tags=["claims"]
allowed = np.array([
    [1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [1, 0, 0, 0, 0],
    [1, 1, 0, 1, 0], [0, 1, 1, 0, 0],
], dtype=bool)
assert moves[allowed].max() < 1e-7 and moves[~allowed].min() > 1e-2
assert not flips[:, [0, 3]].any() and flips[:, [1, 2, 4]].min() > 0.01
assert torch.allclose(model(tokens[:1, :12]).logits, logits[:, :12])  # unhooked


# %% [markdown]
# Choose *rotation* and visit each place, and then try *diagonal*. A rotation can break the model
# and move no neighbour, while a stretch can move many and change no logit.
#
# ## What this means for published results
#
# {cite:t}`ethayarajh2019` reported that the token vectors of ELMo, BERT and GPT-2 are anisotropic in
# every layer, and extremely so in GPT-2's last. Is that just a choice of gauge? Only in part.
#
# In the last layer, a diagonal gauge did remove most of the cone, so its narrowness says little about
# what the model can compute. But we had to untie the readout, so this model's training could not have
# produced that twin. And the cone is already there in $N(h)$, whose cosines none of our edits changes.
#
# Halfway up, the cosine after $P$ survives, and is as large as the trained model's raw one. That cone belongs to the model, as far as these symmetries can tell.
#
# {cite:t}`timkey2021` traced such cosines to a few *rogue dimensions*, often one to three. A mean cosine is nearly
# the squared length of the mean unit vector, so we can ask how much of it comes from three coordinates.

# %%
def top_three(H):
    shares = (H / H.norm(dim=1, keepdim=True)).mean(dim=0).square()
    return float(shares.topk(3).values.sum() / shares.sum())


was, now = top_three(stream[3] @ P), top_three(sheared @ P)
print(f"last layer: {top_three(last):.0%}")
print(f"after 3 blocks: {was:.0%} as trained, {now:.0%} rotated")

# %% tags=["claims"]
assert was > 0.5 and now < 0.1 and top_three(last) > 0.8

# %% [markdown]
# The rotated twin has the same cosines after $P$, and no rogue dimensions. A dominant *direction* is a
# property of the stream; that it lies along a few *axes* is a property of the gauge. That does not
# make it an accident: {cite:t}`elhage2023` also find special axes, and provisionally
# blame the optimiser, [Adam](training.md#which-optimiser-respects-which-gauge), which works axis by axis. Those axes matter when we
# [round a model to a few bits](using-the-gauge.md#one-function-rounded-in-two-gauges).
#
# This is one small model on one kind of text, and the proposition does not transfer to BERT, whose
# LayerNorms sit on the stream itself. It also covers only linear edits that pass through each LayerNorm
# separately, so there may be other symmetries. [Counting gauges](counting-gauges.md) looks for them in a
# miniature transformer, and tests the cosine after $P$ again. None of this shows that a published cosine was
# wrong, only which ones need their gauge stated.
#
# ## Rotary positions and RMSNorm
#
# Llama-style models differ in their MLP (see the exercises) and in three other ways. Their normalisation, *RMSNorm*, subtracts no mean and adds
# no bias. Put $P = I$ in the proof: once the gains are folded, *every* orthogonal map passes, and shifts
# and shears no longer do. Raw cosines in the stream survive as they stand.
#
# In place of position embeddings, a *rotary embedding* {cite:p}`su2021` pairs up the coordinates of each
# query and key, and turns each pair, at its own rate, in proportion to the token's position. The
# score becomes $q_i^\top R_{j-i} k_j$, with a rotation $R_{j-i}$ in the middle. Our edit turns this into
# $q_i^\top D^{-1} R_{j-i} D k_j$, so $D$ must commute with every $R_{j-i}$. As the rates differ, that leaves
# one rotation and one scale for each pair.
#
# Finally, a group of heads may share its keys and values, and must then share its gauges.
#
# A symmetry holds for any weights, so a tiny random model can test all this. Ours has four heads of 8
# dimensions, in two such groups, and random gains, since gains of 1 would hide a mistake.

# %%
torch.manual_seed(seed)
config = hf.LlamaConfig(
    vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
    num_attention_heads=4, num_key_value_heads=2, initializer_range=0.3,
)
llama = hf.LlamaForCausalLM(config).double().eval()
for name, weight in llama.named_parameters():
    if "norm" in name:
        weight.uniform_(0.5, 2)
sample = torch.randint(100, (4, 32))


def logit_gap(edit, *arguments):
    twin = copy.deepcopy(llama)
    edit(twin, *arguments)
    return float((twin(sample).logits - llama(sample).logits).abs().max())


# %% [markdown]
# These layers are `torch.nn.Linear`, so $D$ multiplies a writer's weights on the left. A block-diagonal
# matrix treats all the heads at once.

# %%
def llama_write(layer, D):
    for weight in layer.parameters():  # the bias too, if there is one
        weight[:] = D @ weight


def llama_keys(net, D):
    for attn in (block.self_attn for block in net.model.layers):
        llama_write(attn.k_proj, torch.block_diag(D, D))
        llama_write(attn.q_proj, torch.block_diag(D, D, D, D).inverse().T)


def llama_values(net, for_groups, for_heads):
    for attn in (block.self_attn for block in net.model.layers):
        llama_write(attn.v_proj, torch.block_diag(*for_groups))
        o = attn.o_proj.weight
        o[:] = o @ torch.block_diag(*for_heads).inverse()


# %%
def llama_stream(net, D):
    untie(net)  # some Llamas tie their weights, as GPT-2 does
    body, norms = net.model, {net.model.norm: [net.lm_head]}
    body.embed_tokens.weight[:] = body.embed_tokens.weight @ D.T
    for block in body.layers:
        attn, mlp = block.self_attn, block.mlp
        llama_write(attn.o_proj, D)
        llama_write(mlp.down_proj, D)
        norms[block.input_layernorm] = [attn.q_proj, attn.k_proj, attn.v_proj]
        norms[block.post_attention_layernorm] = [mlp.gate_proj, mlp.up_proj]
    for norm, layers in norms.items():
        for layer in layers:  # fold the gain, then undo D
            layer.weight[:] = (layer.weight * norm.weight) @ D.inverse()
        norm.weight.fill_(1)


# %% [markdown]
# In `transformers`, the rotary embedding pairs our heads' coordinates $m$ and $m + 4$. We put four scaled rotations
# on those pairs, and then on adjacent ones.

# %%
x, y = torch.tensor(rng.normal(size=(2, 4))).diag_embed()
rotary = torch.cat([torch.cat([x, -y], dim=1), torch.cat([y, x], dim=1)])
order = [0, 4, 1, 5, 2, 6, 3, 7]
adjacent = rotary[order][:, order]
A, B = gauge(8, kappa), gauge(8, kappa)

# %%
gaps = pd.Series({
    "stream: any rotation": logit_gap(llama_stream, gauge(32, kappa=1)),
    f"stream: κ = {kappa}": logit_gap(llama_stream, gauge(32, kappa)),
    "stream: shift": logit_gap(lambda n: n.model.embed_tokens.weight.add_(1)),
    "keys: pairs (m, m + 4)": logit_gap(llama_keys, rotary),
    "keys: pairs (m, m + 1)": logit_gap(llama_keys, adjacent),
    "keys: any rotation": logit_gap(llama_keys, gauge(8, kappa=1)),
    "values: by group": logit_gap(llama_values, [A, B], [A, A, B, B]),
    "values: across groups": logit_gap(llama_values, [A, B], [A, B, A, B]),
})
print(gaps.map("{:.0e}".format).to_string())

# %% tags=["claims"]
exact = gaps.index.isin(gaps.index[[0, 3, 6]])
assert gaps[exact].max() < 1e-3 and gaps[~exact].min() > 1

# The same edits on a Llama with tied weights, without and then with biases.
turn = torch.tensor(gl.random_gauge(32, 1, seed=0))
for biased in [False, True]:
    variant = copy.deepcopy(config)
    variant.tie_word_embeddings = True
    variant.attention_bias = variant.mlp_bias = biased
    tied = hf.LlamaForCausalLM(variant).double().eval()
    for name, weight in tied.named_parameters():
        if "norm" in name or "bias" in name:
            weight.uniform_(0.5, 2)
    assert tied.lm_head.weight is tied.model.embed_tokens.weight
    expected = tied(sample).logits
    llama_stream(tied, turn)
    llama_keys(tied, rotary)
    llama_values(tied, [A, B], [A, A, B, B])
    tied.tie_weights()  # as loading does; it must not tie them again
    assert (tied(sample).logits - expected).abs().max() < 1e-3
    tied.lm_head.weight = tied.model.embed_tokens.weight
    assert (tied(sample).logits - expected).abs().max() > 1

# With κ = 1, only the stream's line changes sides.
turns = [torch.tensor(gl.random_gauge(8, 1, seed=i)) for i in range(2)]
assert logit_gap(llama_values, turns, turns + turns) > 1

# %% [markdown]
# The three tiny gaps are the edits that the theory allows. RMSNorm rounds to 32 bits here, which enlarges
# the first gap and can make the others exactly 0.
#
# **Try this.** Set `kappa = 1`, so that the gauges only rotate, and run the notebook again. What becomes of the
# flips in GPT-2's heads? Which of Llama's five failures is cured, and why only that one?
#
# ## Summary
#
# A head's values allow every invertible matrix. So do its keys, unless rotary embeddings cut them down to
# a scaled rotation of each pair. The output of a LayerNorm allows diagonal gauges, enough to open or
# close the last layer's cone once the readout is untied. The residual stream, untied and folded, allows rotations that fix
# $\mathbf 1$ and shifts and shears along it, or all rotations under RMSNorm. So its cosines, taken after $P$ under
# LayerNorm, are on firmer ground than the paper's argument would suggest.
# [Interpretability](interpretability.md) asks the same of steering vectors and probes.
#
# ## Exercises
#
# ::::{exercise} A bias that does nothing
# :label: ex-transformers-bias
#
# *Pencil · easy · 10 minutes*
#
# Add one fixed vector $t$ to all the keys of a GPT-2 head, and compensate nowhere. Show that the
# model's function is unchanged. What can this do to the mean cosine of the keys? Does the argument
# hold with rotary embeddings?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# What does a softmax do when the same number is added to all of its inputs?
# :::
# ::::
#
# :::{solution-start} ex-transformers-bias
# :class: dropdown
# :::
#
# Token $i$'s scores all rise by $q_i^\top t / \sqrt{64}$, which does not depend on $j$, and the
# softmax ignores it. A long $t$ takes the mean cosine as near to 1 as we like, and minus the mean key
# takes it to about 0. With rotary embeddings the extra term has $R_{j-i}$ in it, so it depends on $j$
# and the argument fails.

# %%
k = parts[1, 0]
reset(twin)
twin.transformer.h[3].attn.c_attn.bias[k] -= before[:, k].mean(dim=0)
gap, written = compare(twin)
was, now = mean_cosine(before[:, k]), mean_cosine(qkv(twin)[:, k])
print(f"mean cosine of one head's keys: {was:.2f} → {now:.2f}")

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence
assert abs(now) < 0.05 < was
assert mean_cosine(before[:, k] + 100) > 0.99


# %% [markdown]
# :::{solution-end}
# :::
#
# ::::{exercise} Inside the MLP
# :label: ex-transformers-mlp
#
# *Code · medium · 15 minutes*
#
# Llama's MLP computes `down_proj(silu(gate_proj(x)) * up_proj(x))`, where `silu` is a smooth relative
# of the ReLU and `*` acts coordinate by coordinate. Find a gauge of the product that changes its
# cosines, and test it with `logit_gap`. Does it matter which of the two factors you edit?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# Which matrices $D$ satisfy $a * (Db) = D(a * b)$ for all vectors $a$ and $b$?
# :::
# ::::

# %% tags=["starter"]
def my_edit(net):
    for block in net.model.layers:
        block.mlp.down_proj.weight *= 2  # replace by an edit that cancels


print(f"logits move by {logit_gap(my_edit):.0e}")


# %% [markdown]
# :::{solution-start} ex-transformers-mlp
# :class: dropdown
# :::
#
# Any invertible diagonal matrix is a gauge if it is applied to `up_proj`, in which the product is
# linear, and entries of unequal size change the cosines. On `gate_proj` it fails even with positive entries, since `silu`, unlike the ReLU, does not
# commute with scaling. GPT-2's MLP has no such linear factor, and so lacks this gauge.

# %%
def llama_mlp(net, factor, s):
    for block in net.model.layers:
        getattr(block.mlp, factor).weight *= s[:, None]
        block.mlp.down_proj.weight /= s


s = torch.tensor(10 ** rng.uniform(-0.5, 0.5, size=64))
up, gate = (logit_gap(llama_mlp, f, s) for f in ["up_proj", "gate_proj"])
print(f"logits move by {up:.0e} (up_proj) and {gate:.0e} (gate_proj)")

# %% tags=["claims"]
assert up < 1e-3 and gate > 0.1

# %% [markdown]
# :::{solution-end}
# :::
#
# ::::{exercise} A model with no cone
# :label: ex-transformers-standard
#
# *Open-ended · hard · 25 minutes*
#
# {cite:t}`timkey2021` correct for rogue dimensions by *standardising*: subtract each coordinate's
# mean over the tokens, and divide by its standard deviation. Build a twin whose last hidden state is
# already standardised. What must you add to the model? Could you do the same in the middle of the
# stream?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The final LayerNorm's bias can subtract the mean $\mu$. Something must then put $W\mu$ back.
# :::
# ::::

# %% tags=["starter"]
reset(twin)
mu, sigma = last.mean(dim=0), last.std(dim=0)
# Edit the twin here. Then compare(twin) should find the same logits.
mine = hidden_states(twin, tokens[0, :9])[-1]
error = (mine - (last[:8] - mu) / sigma).abs().max()
print(f"distance from the standardised vectors: {error:.2g}")

# %% [markdown]
# :::{solution-start} ex-transformers-standard
# :class: dropdown
# :::
#
# We bend our rule, and give the untied readout a bias, which GPT-2's lacks.

# %%
mu, sigma = last.mean(dim=0), last.std(dim=0)
reset(twin)
twin.transformer.ln_f.bias -= mu
twin.lm_head.bias = torch.nn.Parameter(twin.lm_head.weight @ mu)
rescale_last(twin, 1 / sigma)
gap, written = compare(twin)

standard = (last - mu) / sigma
print(f"mean cosine {mean_cosine(standard):z.3f}")

# %% tags=["claims"]
assert gap < 1e-7 and written == sentence
seen = hidden_states(twin, tokens[0])[-1]
assert torch.allclose(seen, standard[:128], atol=1e-7)
assert abs(mean_cosine(standard)) < 0.02
plain, turned = (
    gl.cosine(((H - H.mean(dim=0)) / H.std(dim=0))[:128])
    for H in [stream[3], stream[3] @ Q.T]
)
assert abs(plain - turned).max() > 0.05

# %% [markdown]
# So in the last layer, standardising amounts to reading another model with the same function. In the
# stream it does not: unequal stretches do not pass through $N$. You may still standardise there, as a
# choice of how to measure, but the result will depend on the rotation $Q$, since that decides what
# the coordinates are.
#
# :::{solution-end}
# :::
#
# ## Further reading
#
# The question is posed in §8 of {cite:t}`cain2026`. {cite:t}`elhage2021` treat keys, queries and values
# as by-products of two matrices, $W_Q^\top W_K$ and $W_O W_V$, and observe that the stream can be rotated;
# they leave out biases and LayerNorm. {cite:t}`elhage2023` ask why its axes stand out all the same, and
# {cite:t}`ashkboos2024` use the rotation to compress language models. {cite:t}`park2023` point out that
# the last hidden state and the readout are fixed at best up to an invertible matrix (ours were diagonal
# because they had to merge into a LayerNorm), and propose an inner product built from the inverse covariance of the readout's rows.
# [Whitening](whitening.md), after centring, gives a cosine that no invertible $D$ or shift can change,
# which is what a head's keys and values call for.
