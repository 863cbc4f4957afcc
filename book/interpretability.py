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
# # Interpretability: points, differences and readers
#
# Does a language model think that a king is like a banana? In the model of [Transformers](transformers.md), the
# weights that score those two words have a cosine of 0.27. In a twin that writes exactly the same text, it is 0.89.
#
# Much of interpretability consists of finding directions and comparing them: a direction that steers the
# model, the weights of a probe, a feature in a dictionary. Each is a list of 768 numbers. But they are of three kinds, which a gauge treats in three
# ways. Once we know a vector's kind, and the gauges that exist where it lives, we can work out what may be claimed of it.
#
# :::{admonition} In this chapter
# :class: note
#
# You will learn to tell points, differences and readers apart, to measure each with its own metric, and to
# say which results of steering, probing, the logit lens and sparse autoencoders survive a gauge.
#
# **Paper:** §5, and the warning of §8. **Time:** 65 minutes to read, 10 for your turn, and 65 for the exercises.
# **Needs:** the `transformers` package, 4 GB of memory, and one download of `distilbert/distilgpt2` (350 MB).
# :::

# %%
import re
import warnings
from importlib.resources import files

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

import gaugelib as gl
from gaugelib import figures, networks

torch.set_grad_enabled(False)
figures.use_style()

# %% tags=["settings"]
kappa = 10  # the condition number of the residual stream's gauges
seed = 0  # draws the gauges, the controls and the autoencoders
steps = 150  # how long each autoencoder trains

# %% [markdown]
# ## One list of numbers, three fates
#
# Let a gauge send each hidden vector $h$ to $Dh + t$, where we allow a shift $t$ because a bias can often undo
# one. Take the shear $D$ that sends $(x, y)$ to $(x + y, y)$, and $t = (0, 1)$. What becomes of $(1, 0)$?
#
# If it is a *point*, the hidden vector of some input, it goes to $(1, 1)$. If it is a *difference* $v$ between
# two points, both ends are shifted alike, so it goes to $Dv$, which is $(1, 0)$ again. And it may be a *reader* $w$, the
# weights of a score $w^\top h + b$. This one reads off $x$. To get $x$ from the twin's $(x + y, y + 1)$ we must
# subtract the second coordinate from the first, and add 1. So the reader goes to $(1, -1)$, which is $D^{-\top} w$, and its bias $b$ takes care of the shift.

# %% mystnb={"figure": {"caption": "A difference is an arrow between two points, and a reader is a set of parallel lines of equal score. The gauge carries both along, so the difference still climbs from one line to the next. The reader's weights, drawn as an arrow at right angles to the lines, lay along the difference in the first gauge only.", "name": "fig-interpretability-kinds"}, "image": {"alt": "Two panels. On the left an arrow joins two points across vertical lines, and the reader's arrow is parallel to it. On the right the points have moved up and the lines slant. The first arrow is still horizontal and the reader's points down and to the right."}} tags=["hide-input"]
slant, lift = np.array([[1.0, 1], [0, 1]]), np.array([0.0, 1])
fig, axes = plt.subplots(1, 2, figsize=(figures.WIDTH, 3), sharey=True)
for ax, M, t, colour, title, marks in [
    (axes[0], np.eye(2), 0, figures.ORIGINAL, "original", ["$v$", "$w$"]),
    (axes[1], slant, lift, figures.GAUGED, "twin", ["$Dv$", r"$D^{-\top}w$"]),
]:
    for score in range(-3, 5):
        line = np.array([[score, -4], [score, 4]]) @ M.T + t
        ax.plot(*line.T, color=figures.ACCENT, lw=0.6, alpha=0.6)
    ends = np.array([[0, 0], [1, 0]]) @ M.T + t
    foot = M @ [1, 0.8] + t
    tip = foot + np.linalg.inv(M).T @ [1, 0]
    ax.plot(*ends.T, "o", color=colour)
    point = "$h$" if M is not slant else "$Dh + t$"
    ax.text(*ends[1] + [0.1, -0.05], point, color=colour, size=12)
    for (a, b), mark, ink in zip(
        [ends, (foot, tip)], marks, [colour, figures.ACCENT], strict=True
    ):
        arrow = {"arrowstyle": "-|>", "color": ink, "lw": 2, "shrinkA": 0}
        ax.annotate("", b, a, arrowprops=arrow)
        ax.text(*(a + b) / 2 + [-0.03, 0.12], mark, color=ink, size=12)
    ax.set(xlim=(-0.6, 3.2), ylim=(-0.5, 2.2), aspect="equal", title=title)
    ax.set(xlabel="coordinate 1", xticks=range(4), yticks=range(3))
axes[0].set_ylabel("coordinate 2")
plt.show()

# %% tags=["claims"]
assert np.allclose(slant @ [1, 0] + lift, [1, 1])
assert np.allclose(np.linalg.inv(slant).T @ [1, 0], [1, -1])
assert np.allclose(np.linalg.solve(slant, [1, -1]), [2, -1])

# %% [markdown]
# The difference and the reader began as the same list of numbers, and are now $45^\circ$ apart. What has
# survived is $w^\top v = 1$, the amount by which the step changes the score. Adding a reader to a point is as unsafe as
# taking that angle: the twin's owner who adds $(1, -1)$ has, in our coordinates, added $(2, -1)$. For anything more than $w^\top v$ we need a
# [metric that travels with the vectors](metric-tensor.md), and the covariance $C$ of the points gives one for each kind.
#
# :::{prf:proposition} Each kind has its own metric
# :label: prop-interpretability-kinds
#
# Let $C$ be invertible, and recomputed in each gauge. For differences $v, v'$ and readers $w, w'$, the numbers
#
# $$
# w^\top v, \qquad v^\top C^{-1} v', \qquad w^\top C\, w'
# $$
#
# are the same in every gauge, and $Cw$ transforms as a difference. The *alignment*
#
# $$
# \frac{w^\top v}{\sqrt{v^\top C^{-1} v}\ \sqrt{w^\top C\, w}}
# $$
#
# is therefore invariant too. It is at most 1, with equality exactly when $v$ is a positive multiple of $Cw$.
# :::
#
# :::{prf:proof}
# A covariance ignores the shift, so $\tilde C = DCD^\top$ and $\tilde C^{-1} = D^{-\top} C^{-1} D^{-1}$. Put these between
# $\tilde v = Dv$ and $\tilde w = D^{-\top} w$ as the three products require, and every $D$ meets its inverse. In the same way
# $\tilde C \tilde w = D\,(Cw)$, which is the rule for a difference. Finally, the alignment is the ordinary cosine of $C^{-1/2} v$ and
# $C^{1/2} w$, so it reaches 1 only when those point the same way.
# :::
#
# To compare points, subtract their mean, which makes them differences. Never subtract it from something that is a difference already.
#
# :::{admonition} Your turn
# :class: your-turn
#
# Write `alignment`. You are given the points, and `np.cov` expects one *column* for each.
# :::

# %% tags=["your-turn"]
import numpy as np


def alignment(v, w, H):
    """Align a difference v with a reader w. H is (n, d), a point to a row."""
    # BEGIN SOLUTION
    C = np.cov(H.T)
    step_squared = v @ np.linalg.solve(C, v)
    score_variance = w @ C @ w
    return (w @ v) / np.sqrt(step_squared * score_variance)
    # END SOLUTION


from operator import call as check


def cross():
    return np.array([[2.0, 0], [-2, 0], [0, 1], [0, -1]])  # variances 4 to 1


@check
def each_kind_gets_its_own_metric():
    got = alignment(np.array([2.0, 1]), np.array([3.0, 0]), cross())
    assert got is not None and np.shape(got) == (), "return one number"
    assert not np.isclose(got, 2 / 5**0.5), "use C for the two lengths"
    assert not np.isclose(got, 4 / 17**0.5), (
        "the metrics are swapped: C measures w, and its inverse measures v"
    )
    assert not np.isclose(got, 1 / 12), "take the square roots"
    assert np.isclose(got, 1 / 2**0.5), (
        "divide w @ v, with no metric in it, by the two lengths"
    )


@check
def a_shift_changes_nothing():
    v, w = np.array([2.0, 1]), np.array([3.0, 0])
    assert np.isclose(alignment(v, w, cross() + 5), alignment(v, w, cross())), (
        "use the covariance, which subtracts the mean from H, and leave v alone"
    )


@check
def a_shear_changes_nothing():
    got = alignment(
        np.array([3.0, 1]), np.array([3.0, -3]), cross() @ [[1, 0], [1, 1]]
    )
    assert np.isclose(got, 1 / 2**0.5), (
        "use the whole of C and its matrix inverse, and not just the variances"
    )


# %% [markdown]
# ## Steering vectors and probes
#
# We load distilgpt2 and 16 passages of text as in [Transformers](transformers.md). Our points are the residual
# stream after three of the six blocks, without each passage's first token, for a reason that will appear near the end.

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

# %%
folder = files("sklearn.datasets.descr")
names = sorted(f.name for f in folder.iterdir() if f.name.endswith(".rst"))
text = "\n\n".join((folder / name).read_text("utf-8") for name in names)
paragraphs = [each.split() for each in text.split("\n\n")]
prose = [" ".join(p) for p in paragraphs if len(p) >= 15 and p[0].istitle()]
prose = [p for p in prose if p[0].isalpha()]  # no tables or lists
tokens = torch.tensor(tokenizer.encode(" ".join(prose))[:2048]).reshape(16, 128)


# %%
def hidden_states(body, tokens):
    """The stream entering each block, then what the readout sees."""
    return torch.stack(body(tokens, output_hidden_states=True).hidden_states)


states = hidden_states(model.transformer, tokens)  # (7, passage, token, 768)
H = states[3, :, 1:].flatten(0, 1).double().numpy()
ids = tokens[:, 1:].flatten().numpy()

# %% [markdown]
# Which gauges exist at this place, or *site*? `networks.site` finds out by editing a copy of the weights and comparing outputs.

# %%
site = networks.site(model, "transformer.h.3", tokens[:1, :16], at="input")
print(site.family)

# %% tags=["claims"]
assert H.shape == (2032, 768) and "layernorm" in site.family.kinds


# %% [markdown]
# These are the gauges of {prf:ref}`prop-transformers-norm`: a scale $c$, a rotation $Q$ that fixes the vector of ones
# $\mathbf 1$, and shears $\mathbf 1 u^\top$ and shifts along $\mathbf 1$. They fold into the weights, once the readout is untied from the embeddings. It says "at least" because a search can miss some.
#
# Now we look for a "plural direction" in two popular ways. A crude rule labels the words that end in *s*, mostly plural nouns, and another those in *ed*, for the past tense. A
# *steering vector* $v$ is the mean of the labelled points minus the mean of the rest, so it is a difference. A *probe* $w$ predicts the label from the point by least squares, so it is a reader.

# %%
def difference(H, label):
    return H[label].mean(axis=0) - H[~label].mean(axis=0)


def probe(H, label):
    return np.linalg.lstsq(H - H.mean(axis=0), label - label.mean())[0]


def cos(a, b, metric=None):
    return gl.cosine([a], [b], metric=metric).item()


# %%
words = [tokenizer.decode(i) for i in ids]
plural = np.array([bool(re.fullmatch(" [a-z]{3,}[^isu]s", s)) for s in words])
past = np.array([bool(re.fullmatch(" [a-z]{3,}ed", s)) for s in words])
v, w, v_past = difference(H, plural), probe(H, plural), difference(H, past)
print(f"{plural.sum()} words end in s, and {past.sum()} in ed")
print(f"cosine of steering vector and probe: {cos(v, w):.2f}")

# %% [markdown]
# The two methods seem to have found different directions. To test them, we *steer*: we add a push to the stream at the last
# word of a prompt such as "The dog", and see how far the logit of "are" exceeds that of "is". The prompts are our own examples.

# %%
nouns = ["dog", "house", "teacher", "river", "idea", "machine"]
prompts = torch.tensor([tokenizer.encode(f"The {noun}") for noun in nouns])


def steer(net, pushes):
    """For each push, the mean over prompts of logit(are) - logit(is)."""
    def add(block, inputs):  # inputs[0] is (prompt and push, token, 768)
        inputs[0][:, -1] += torch.tensor(pushes).repeat(len(prompts), 1)

    with net.transformer.h[3].register_forward_pre_hook(add):
        out = net.transformer(prompts.repeat_interleave(len(pushes), dim=0))[0]
    are, is_ = net.lm_head.weight[tokenizer.encode(" are is")]
    return (out[:, -1] @ (are - is_)).reshape(len(prompts), -1).mean(0).numpy()


# %% [markdown]
# :::{predict}
# We push along $v$ and along $w$, by the same length. Which does more for "are"?
#
# - [ ] The probe's weights $w$
#   No push of that length raises the *probe's* score more. But the later blocks do not consult our probe.
# - [x] The steering vector $v$
#   It changes everything that differs, on average, between the two groups of words.
# - [ ] They do about the same
#   They come from the same labels, but with that cosine they are very different pushes.
# :::

# %%
rng = np.random.default_rng(seed)
controls = [difference(H, rng.permutation(plural)) for _ in range(8)]
pushes = np.array([v, w, *controls])
pushes *= np.linalg.norm(v) / np.linalg.norm(pushes, axis=1, keepdims=True)
amounts = np.linspace(0, 2, 5)
effects = np.array([steer(model, amount * pushes) for amount in amounts])
print(f"no push {effects[0, 0]:.1f}; twice the length of v:", end=" ")
print(f"along v {effects[-1, 0]:.1f}, along w {effects[-1, 1]:.1f}")

# %% [markdown]
# The steering vector wins. At twice its length the model prefers "are" to "is", while $w$ does about
# as little as eight controls, steering vectors made from shuffled labels. But the contest is no fact about the model: it adds a reader to a point.
#
# Is the effect of $v$ a fact, at least? And are plural and past related, because the cosine of their steering vectors is positive? We try random gauges on that
# cosine, and then let `networks.extremes` search the site's family for the gauges that move it most.

# %%
pair = np.array([v, v_past])
drawn = [cos(*pair @ site.family.draw(kappa, rng).T) for _ in range(4)]
aimed = networks.extremes(
    lambda X: torch.cosine_similarity(*X, dim=0), pair,
    family=site.family, kappa=kappa, starts=1, seed=seed,
)
print(f"as trained {cos(*pair):.2f}; random gauges {np.round(drawn, 2)}")
print(f"aimed gauges: from {aimed.low:.2f} to {aimed.high:.2f}")

# %% [markdown]
# Random gauges would have reassured us, since in 768 dimensions a random shear all but misses our two vectors. An aimed one makes them nearly opposite, or nearly
# parallel. Let us build the twin in which they are nearly opposite, and steer it with its own steering vector, $Dv$.

# %%
D = aimed.low_gauge
twin = site.twin(D)
carried = steer(twin, np.outer(amounts, D @ v))
print(f"effects differ by up to {abs(carried - effects[:, 0]).max():.0e}")

# %% mystnb={"figure": {"caption": "What a push does to the model. The steering vector turns \"is\" into \"are\", and the probe's weights are lost among the controls. In a twin where its cosine with another steering vector has changed sign, it has exactly the same effect.", "name": "fig-interpretability-steering"}, "image": {"alt": "The preference for are over is, against the size of the push. The steering vector's curve rises from about -5 to above zero, with the twin's rings on it. The probe's curve and eight grey control curves rise a little, and stay below zero."}} tags=["hide-input"]
fig, ax = plt.subplots()
ax.axhline(0, color=figures.INK, lw=0.6)
ax.plot(amounts, effects[:, 0], c=figures.ORIGINAL, label="steering vector $v$")
ax.plot(
    amounts, carried, "o", c=figures.GAUGED, mfc="none", ms=9, mew=1.5,
    label="$Dv$, in the twin",
)
ax.plot(amounts, effects[:, 1], "--", c=figures.ACCENT, label="probe $w$")
grey = ax.plot(amounts, effects[:, 2:], c=figures.MUTED, lw=0.7)
grey[0].set_label("shuffled labels")
ax.set(xlabel="length of the push, in units of the length of $v$")
ax.set(ylabel='logit of "are" minus logit of "is"', xticks=amounts)
ax.legend(loc="upper left")
plt.show()

# %% tags=["claims"]
assert effects[-1, 0] > 1 > 0 > effects[-1, 1], "Predict: The steering vector"
assert effects[-1, 2:].max() < 0 and abs(effects[0, 0] + 5) < 1
assert abs(effects[-1, 1] - effects[-1, 2:].mean()) < 1.5
assert 0.1 < cos(v, w) < 0.35 and 0.2 < cos(*pair) < 0.4
assert np.allclose(drawn, cos(*pair), atol=0.1)
assert aimed.low < -0.75 and aimed.high > 0.85
assert np.allclose(carried, effects[:, 0], atol=0.01)
assert np.allclose(difference(H @ D.T + 3, plural), D @ v)
assert abs(steer(twin, 2 * v[None])[0] - effects[-1, 0]) > 1

# %% [markdown]
# The effect of $v$ survives, as it must, because $D(h + v) = Dh + Dv$. A cosine of differences has two repairs. The projection $P$, which subtracts from a vector the mean of its own
# coordinates, deletes the shear and leaves only a rotation and a scale. That is enough at this site. The metric $C^{-1}$ would serve under any $D$.

# %%
P, C = np.eye(768) - 1 / 768, np.cov(H.T)
C_inv = np.linalg.inv(C)
repairs = pd.DataFrame([
    [cos(*X), cos(*X @ P), cos(*X, np.linalg.inv(covariance))]
    for X, covariance in [(pair, C), (pair @ D.T, D @ C @ D.T)]
], index=["original", "twin"], columns=["raw", "after P", "inverse of C"])
repairs.round(2)

# %% tags=["claims"]
assert np.allclose(*repairs.to_numpy()[:, 1:], atol=1e-6)
assert abs(repairs.iloc[0, 1] - 0.3) < 0.1 and abs(repairs.iloc[0, 2]) < 0.1
assert abs(cos(P @ v, P @ w) - cos(v, w)) < 0.01

# %% [markdown]
# Both hold still, and they disagree, because $C^{-1}$ discounts the directions in which all tokens vary widely. Before believing either, we deal the two labels out at random among the words of five letters or more.

# %%
long = np.array([bool(re.fullmatch(" [a-z]{5,}", s)) for s in words])
dealt = np.tile(np.arange(len(H)), (10, 1))  # ten orders of the tokens
dealt[:, long] = rng.spawn(1)[0].permuted(dealt[:, long], axis=1)
A, B = ([difference(H, x) for x in label[dealt]] for label in (plural, past))
chance = [gl.cosine(A, B, metric=G).diagonal() for G in (P, C_inv)]
print("after P {:.2f}, inverse of C {:.2f}".format(*np.mean(chance, axis=1)))
print("standard deviations", np.std(chance, axis=1).round(2))

# %% tags=["claims"]
assert long[plural | past].all()
assert abs(chance[0].mean() - 0.8) < 0.08 and 0 < chance[1].mean() < 0.15
assert (np.mean(chance, axis=1) > repairs.iloc[0, 1:]).all()

# %% [markdown]
# Meaningless labels score higher under both metrics, merely by marking long words. So a positive cosine was no evidence that plural and past are related.
#
# We still owe $v$ and $w$ a comparison that respects their kinds. The alignment is the cosine of $v$ and $Cw$ under $C^{-1}$.
#
# :::{predict}
# The steering vector and the probe had a small cosine, and unequal effects. What is their alignment?
#
# - [ ] About 0
#   That happened to two differences for two labels. These share a label, and $w^\top v$ is the gap between the groups' scores.
# - [ ] About the same as their cosine
#   That would hold if $C$ were near a multiple of $I$, and it is far from one.
# - [x] Exactly 1
#   Write down the equation that a least-squares fit solves.
# :::

# %%
nonsense = rng.permutation(plural)
v_none, w_none = difference(H, nonsense), probe(H, nonsense)
print(f"alignment {cos(v, C @ w, C_inv):.6f}")
print(f"with shuffled labels {cos(v_none, C @ w_none, C_inv):.6f}")

# %% tags=["claims"]
assert np.isclose(cos(v, C @ w, C_inv), 1), "Predict: Exactly 1"
assert np.isclose(cos(v_none, C @ w_none, C_inv), 1)
assert np.isclose(alignment(v_past, w, H), cos(v_past, C @ w, C_inv))
assert np.linalg.cond(C) > 1000


# %% [markdown]
# It is 1, even for nonsense. Least squares sets $Cw$ equal to the covariance of $h$ with the label, and for a label of 0 or 1 that is a
# positive multiple of $v$. The two methods found one thing, written once as a difference and once as a reader. Their small cosine told us how $C^{-1}$ magnifies
# the cloud's thin directions, sampling noise included. Alignment is informative only when algebra does not force it, as when $v$ and $w$ come from separate data.
#
# ## The logit lens and the unembedding
#
# The model has readers of its own. Each row of the readout $W$, also called the *unembedding*, scores one token. The *logit lens* applies the final
# LayerNorm and $W$ to the stream at an earlier block, to see what the model "would say" there. We ask how often it names the token that the model finally chooses.

# %%
def lens(net, X):
    return net.lm_head(net.transformer.ln_f(X.to(net.dtype))).argmax(dim=-1)


early, final = states[3, 0, 1:].double(), model.lm_head(states[6, 0, 1:])
turn = gl.random_gauge(768, kappa=1, seed=rng)
guesses = {
    "original": lens(model, early),
    "twin": lens(twin, early @ torch.tensor(D).T),
    "this block alone rotated": lens(model, early @ torch.tensor(turn).T),
    "always the commonest choice": final.argmax(dim=-1).mode().values,
}
for name, guess in guesses.items():
    print(f"{name}: {(guess == final.argmax(dim=-1)).float().mean():.0%}")

# %% tags=["claims"]
hits = [(g == final.argmax(dim=-1)).float().mean() for g in guesses.values()]
assert (guesses["original"] == guesses["twin"]).float().mean() > 0.98
assert 0.1 < hits[0] < 0.25 and hits[2] < 0.03
assert abs(hits[0] - hits[3]) < 0.07

# %% [markdown]
# The twin's lens makes the same guesses, which agree with the final choice about one time in six, little better than a constant guess. The lens pairs readers from the end of the network with points from its middle, and that is
# allowed because the additions force *one* gauge on the whole stream. If extra layers rotated the stream on its way into this block and back again, the model would be
# unharmed and the lens blind, as the third line shows. So a lens that sees nothing has not shown that nothing is there.
#
# Comparing two rows of $W$ with each other is another matter. They read the output of the final LayerNorm, which is a different site.

# %%
del twin, site  # to free their memory
family = networks.site(model, "transformer.ln_f", tokens[:1, :16]).family
print(family)

# %% tags=["claims"]
assert "signed-diagonal" in family.kinds and "general" not in family.kinds

# %% [markdown]
# A diagonal gauge here folds into the LayerNorm's gains $g$ and the untied readout, and any invertible $D$ needs just one extra layer. Moving the gains into the readout multiplies each
# row by $g$, entry by entry, and that was our opening twin.
#
# There is a further freedom. Adding one vector to every row adds one number to
# all the logits, which the softmax ignores. So we should subtract the mean row before we compare rows.
#
# By the proposition we may then measure them with the covariance of the points that they read. That gives the correlation of two tokens' centred logits over our text.
#
# {cite:t}`park2023` use a metric that needs no text: the inverse of $C_W$, the covariance of the rows of $W$ over the vocabulary. They call it a *causal inner product*,
# since under their assumptions it makes concepts that can be varied separately orthogonal. Rows are readers, so $C_W$ becomes $D^{-\top} C_W D^{-1}$, and its inverse transforms just as $C$ does.
# We try both on king, queen and banana, with 300 random tokens as a control.

# %%
W = model.lm_head.weight.detach().numpy()
gain = model.transformer.ln_f.weight.detach().double().numpy()
last = states[6, :, 1:].flatten(0, 1).double().numpy()
chosen = [*tokenizer.encode(" king queen banana"), *rng.choice(len(W), 300)]
rows, causal = W[chosen] - W.mean(axis=0), np.linalg.inv(np.cov(W.T))

# %%
tables = {
    "as trained": gl.cosine(W[chosen]),
    "gains folded": gl.cosine(W[chosen] * gain),
    "causal": gl.cosine(rows, metric=causal),
    "covariance of points": gl.cosine(rows, metric=np.cov(last.T)),
}
others = {n: T[3:, 3:][np.triu_indices(300, k=1)] for n, T in tables.items()}
pd.DataFrame(
    [[*T[0, 1:3], np.mean(others[n] > T[0, 2])] for n, T in tables.items()],
    list(tables), ["king-queen", "king-banana", "share above banana"],
).round(2)

# %% mystnb={"figure": {"caption": "Cosines between rows of the unembedding, for random pairs of tokens. The left two panels are one function in two gauges. The right two are the same in every gauge, and unlike each other. In all four, king-queen beats nearly every random pair, and king-banana at best reaches their upper tail.", "name": "fig-interpretability-rows"}, "image": {"alt": "Four histograms with lines for king-banana and king-queen. Random pairs centre near 0.27 as trained and 0.85 with gains folded. They form a narrow peak at zero under the causal metric, and spread over most of the range under the covariance of the points."}} tags=["hide-input"]
colours = [figures.ORIGINAL, figures.GAUGED, figures.ACCENT, figures.WHITENED]
fig, axes = plt.subplots(1, 4, figsize=(figures.WIDTH, 2.5))
for ax, (name, T), colour in zip(axes, tables.items(), colours, strict=True):
    ax.hist(others[name], 100, range=(-1, 1), color=colour)
    ax.axvline(T[0, 2], c=figures.INK, lw=1, ls=":", label="king-banana")
    ax.axvline(T[0, 1], c=figures.INK, lw=1, label="king-queen")
    ax.set(title=name, xlabel="cosine", yticks=[], xticks=[-1, 0, 1])
axes[0].set_ylabel("random pairs")
fig.legend(handles=axes[0].lines[:], loc="outside upper center", ncols=2)
plt.show()

# %% tags=["claims"]
banana = [T[0, 2] for T in tables.values()]
assert np.allclose(banana[:3], [0.27, 0.89, -0.03], atol=0.01)
means = [x.mean() for x in others.values()]
assert np.allclose(means[:3], [0.27, 0.85, 0], atol=0.02)
for value, x in zip(banana, others.values(), strict=True):
    assert abs(value - x.mean()) < 2.5 * x.std()
for name, T in tables.items():
    assert np.mean(others[name] > T[0, 1]) < 0.005
    assert np.mean(others[name] > T[0, 2]) > 0.01
assert tables["causal"][0, 1] > 10 * others["causal"].std()
assert others["covariance of points"].std() > 0.3
moved = W * gain + 1  # another gauge, and a common row added
for name, metric in {
    "causal": np.linalg.inv(np.cov(moved.T)),
    "covariance of points": np.cov((last / gain).T),
}.items():
    again = gl.cosine(moved[chosen] - moved.mean(axis=0), metric=metric)
    assert np.allclose(again, tables[name], atol=1e-3)
del moved


# %% [markdown]
# So 0.89 never made a king like a banana: random pairs average 0.85 in that gauge. The queen stands out in every panel, so here the control did more for us than the metric. Under the causal
# metric random pairs gather tightly at zero. The covariance of the points is just as invariant, yet under it even random tokens are often strongly correlated, with either sign.
#
# ## A sparse autoencoder
#
# A *sparse autoencoder* looks for directions without labels. It approximates each centred point by $Fa$, where the columns of the *dictionary* $F$ are
# [feature directions](superposition.md) and few of the *activations* $a$ are nonzero. Ours computes 64 scores $E(h - \mu)$ and keeps the largest four, if they are positive {cite:p}`gao2024`.
# All three kinds are here: the mean $\mu$ is a point, the rows of $E$ are readers, and the columns of $F$ are differences.
#
# So a finished autoencoder can be carried into any gauge, as $ED^{-1}$ and $DF$, with every activation unchanged. *Training* one is different, since the loss $\lVert h - \mu - Fa \rVert^2$ measures a difference with the metric $I$.

# %%
def encode(X, E):
    scores = X @ E.T
    return scores.relu() * (scores >= scores.topk(4).values[:, -1:])


def random_start():
    E = torch.tensor(rng.normal(size=(64, 768)) / 768**0.5).float()
    return E.clone().requires_grad_(), E.T.clone().requires_grad_()


# %%
def autoencoder(H, steps=steps):
    """Train on H. Return the activations, and the error in each point."""
    X, (E, F) = torch.tensor(H - H.mean(axis=0)).float(), random_start()
    optimiser = torch.optim.Adam([E, F], 3e-3)
    for batch in rng.integers(len(X), size=(steps, 128)):
        with torch.enable_grad():
            (encode(X[batch], E) @ F.T - X[batch]).square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()
    return encode(X, E).numpy(), (encode(X, E) @ F.T - X).numpy()


# %% [markdown]
# Our shear is $I + s\,\mathbf 1 e^\top$, with $s$ chosen to give condition number $\kappa$. It copies the stream's first principal component after $P$, along the unit vector $e$, into the direction $\mathbf 1$ that the model never reads. In
# each gauge we train from three random starts.

# %%
e = np.linalg.eigh(P @ C @ P).eigenvectors[:, -1]


def shear(kappa):
    s = (kappa**0.5 - kappa**-0.5) / 768**0.5
    return np.eye(768) + s * np.outer(np.ones(768), e)


clouds = {"as trained": H}
clouds |= {f"κ = {k}": H @ shear(k).T for k in (kappa, 10 * kappa)}
runs = {name: [autoencoder(X) for _ in range(3)] for name, X in clouds.items()}


# %% [markdown]
# :::{predict}
# Autoencoders are scored by the share of the variance that they explain. What does the stronger shear do to that score?
#
# - [ ] It falls
#   The cloud is more distorted, but a cloud that lies mostly along one line is easy to approximate.
# - [ ] It stays, since the information is the same
#   The information is, but the variance is added up with the metric $I$.
# - [x] It rises
#   Most of the variance now lies along one direction.
# :::

# %%
def explained(X, error):
    return 1 - np.sum(error**2) / np.sum((X - X.mean(axis=0)) ** 2)


H_P = H @ P  # the same in all three gauges
scores = pd.DataFrame([
    [name, explained(X, error), explained(H_P, error @ P)]
    for name, X in clouds.items() for _, error in runs[name]
], columns=["gauge", "raw", "after P"]).groupby("gauge", sort=False)
scores.agg(["mean", "std"]).round(3)


# %% [markdown]
# The score doubles, and would do so if we merely carried a finished autoencoder into that gauge. Meanwhile the share explained after $P$, of the part that the model reads, falls. Much of that fall is only slower learning.
#
# Are the features the same, at least? Their directions live in different gauges, so we compare their activations, which need no metric. For each feature of an autoencoder trained on the
# original, we find the best correlation with any feature of another run. Autoencoders with no training give the floor.

# %%
def match(A, B):
    A, B = (X[:, X.any(axis=0)] for X in (A, B))  # features that ever fire
    return gl.cosine((A - A.mean(0)).T, (B - B.mean(0)).T).max(axis=1).mean()


runs["no training"] = [autoencoder(H, steps=0) for _ in range(3)]
matches = {
    name: [match(A, B) for A, _ in runs["as trained"] for B, _ in others
           if A is not B]
    for name, others in runs.items()
}
print({name: round(float(np.mean(x)), 2) for name, x in matches.items()})

# %% mystnb={"figure": {"caption": "Sparse autoencoders for one layer in three gauges. A strong shear improves the usual score and slows the learning. A moderate one changes the features about as much as a new random start does. Each mark is a run on the left, and a pair of runs on the right.", "name": "fig-interpretability-autoencoder"}, "image": {"alt": "Two dot plots. On the left the raw variance explained rises with the shear while that after P falls. On the right the match with the original features is near two thirds for the original gauge and the moderate shear, lower for the strong shear, and lowest without training."}} tags=["hide-input"]
fig, (left, right) = plt.subplots(1, 2, figsize=(figures.WIDTH, 2.9))
colours = [figures.ORIGINAL, figures.GAUGED, figures.GAUGED, figures.MUTED]
for x, (name, values) in enumerate(matches.items()):
    spots = x + np.linspace(-0.15, 0.15, len(values))
    right.plot(spots, values, "o", c=colours[x], ms=3)
    if name in clouds:
        group, spots = scores.get_group(name), x + np.array([-0.12, 0, 0.12])
        left.plot(spots, group["raw"], "o", c=colours[x], ms=4)
        left.plot(spots, group["after P"], "x", c=figures.INK)
marks = [left.plot([], [], mark, c=figures.INK)[0] for mark in "ox"]
left.legend(marks, ["raw", "after $P$"], loc="upper left")
left.set_xticks(range(3), clouds)
right.set_xticks(range(4), matches)
left.set(ylim=(0, 1), xlabel="gauge", ylabel="share of variance explained")
right.set(ylim=(0, 1), xlabel="the other run", ylabel="mean best correlation")
plt.show()

# %% tags=["claims"]
raw, projected = scores.mean().to_numpy().T
assert 1.7 < raw[2] / raw[0] < 2.5 and raw[2] > 0.8, "Predict: It rises"
assert projected[2] < projected[0] - 0.05
moved_error = runs["as trained"][0][1] @ shear(100).T
assert 1.7 < explained(H @ shear(100).T, moved_error) / raw[0] < 2.5
same, mild, strong, floor = (np.mean(x) for x in matches.values())
assert abs(same - 0.65) < 0.08 and abs(mild - same) < 0.08
assert floor < strong < same - 0.1
assert np.isclose(np.linalg.cond(shear(10)), 10)
assert np.allclose(P @ shear(100), P)

# %% [markdown]
# After this little training, two runs in the *same* gauge match at only about two thirds. Against that yardstick the shear with $\kappa = 10$ changes the features little, and the one with $\kappa = 100$ a good deal. Training on $Ph$ removes
# the shear altogether, but not the dependence on the random start, which {cite:t}`paulo2025` also find in autoencoders far larger than our toy.
#
# **Try this.** Set `steps = 1200`, which takes a minute longer. Most of the gaps after $P$ and in the matches should close. Does the
# raw score still flatter the sheared gauge?
#
# ## Where the argument stops
#
# A result can survive every gauge and still mislead. Here are two that do.
#
# ### What a probe can read
#
# A least-squares probe gives the same scores in every gauge, so "the label can be read from this layer" is safe. "The model uses the label" does not follow. Toss a coin for each token of the vocabulary,
# and add $+\mathbf 1$ or $-\mathbf 1$ to its embedding. This is no matrix $D$, but it is an edit of the untied weights, and the mark rides along the stream while every LayerNorm deletes it. We test a probe for the coin on tokens that it has never met.

# %%
coin = rng.choice([-1.0, 1.0], len(W))
passage = tokens[0, :32]
marked = model.transformer.wte(passage) + torch.tensor(coin[passage, None])
out = model.transformer(inputs_embeds=marked[None].float())[0]
gap = (out[0] - states[6, 0, :32]).abs().max()
print(f"what the readout sees moves by {gap:.0e}, which is rounding")

# %%
toss, accuracy = coin[ids] > 0, {}
fit = ids % 4 > 0  # hold out a quarter of the vocabulary; test each token once
test = [i for i in np.unique(ids, return_index=True)[1] if not fit[i]]
for name, X in {"original": H, "marked": H + coin[ids, None]}.items():
    score = (X[test] - X[fit].mean(axis=0)) @ probe(X[fit], toss[fit])
    accuracy[name] = np.mean((score + toss[fit].mean() > 0.5) == toss[test])
    print(f"{name}: {accuracy[name]:.0%} of {len(test)} new tokens")

# %% tags=["claims"]
assert gap < 0.01 and accuracy["marked"] > 0.99
assert abs(accuracy["original"] - 0.5) < 0.13
seen = model.transformer(
    inputs_embeds=marked[None].float(), output_hidden_states=True
).hidden_states[3][0, 1:]
assert np.allclose(seen, (H + coin[ids, None])[:31], atol=0.01)


# %% [markdown]
# The probe goes from chance to perfect on a label that has no effect on anything. Since the edit is no $D$, even $C^{-1}$ gives no protection from it. Probing $Ph$ would, but evidence of use has to come from an intervention, such as our steering.
#
# ### Comparing the layers
#
# Linear [CKA](comparing-networks.md), the cosine between two centred Gram matrices, ignores rotations, scales and shifts. After $P$, then, it survives every gauge of the stream, and we can use it
# to ask how much each block changes. Our controls are one untrained copy of the model, and the same points with their rows shuffled.

# %%
def grams(X):
    """From (layer, passage, token, 768), a flat Gram matrix for each layer."""
    X = X.flatten(1, 2)
    X = X - X.mean(dim=2, keepdim=True)  # P
    X = X - X.mean(dim=1, keepdim=True)  # points become differences
    return (X @ X.mT).flatten(1)


torch.manual_seed(seed)
untrained = hidden_states(hf.GPT2Model(model.config).eval(), tokens[:4])[:6]
trained = states[:6, :4]
with_first = gl.cosine(grams(trained))
print(f"CKA after 2 blocks and after 5: {with_first[2, 5]:.3f}")

# %% [markdown]
# :::{predict}
# It seems that three blocks do almost nothing. This time we kept each passage's first token, 4 rows of the 512. What if we drop them?
#
# - [ ] CKA stays above 0.95
#   It would if every row had equal weight. In a Gram matrix a row counts by its squared length.
# - [x] CKA falls to about 0.7
#   Those few rows are enormous.
# - [ ] CKA falls to the level of shuffled rows
#   The blocks only add to the stream, so much of it carries through.
# :::

# %%
K, lengths = grams(trained[:, :, 1:]), trained[3].norm(dim=-1)
without = gl.cosine(K)
against = gl.cosine(K, grams(untrained[:, :, 1:]))
points = trained[:, :, 1:].flatten(1, 2)  # (layer, point, 768)
orders = [rng.permutation(508) for _ in range(3)]
shuffled = np.array([gl.cosine(K, grams(points[:, None, o])) for o in orders])
print(f"CKA {without[2, 5]:.2f}; shuffled, at most {shuffled.max():.2f}")
print(f"lengths: first {lengths[:, 0].mean():.0f},", end=" ")
print(f"others {lengths[:, 1:].mean():.0f}")

# %% [markdown]
# It falls to about 0.7. In the middle of the network a first token is over twenty times as long as the others, so we had been measuring little more than whether two layers agree on which
# tokens come first. No gauge would have warned us.

# %% mystnb={"figure": {"caption": "CKA between layers of the stream, after P. First tokens make all the later layers look identical. Without them the stream changes steadily, and the first and last shown are about as alike as a trained layer and an untrained one.", "name": "fig-interpretability-layers"}, "image": {"alt": "Four six-by-six heat maps on one scale from 0 to 1. The first has a bright block covering all layers but the embeddings. The second fades away from its diagonal. The third, against an untrained copy, is evenly dim, and the fourth, against shuffled rows, is dark."}} tags=["hide-input"]
panels = {
    "with first tokens": with_first, "without them": without,
    "against untrained": against, "against shuffled": shuffled.mean(axis=0),
}
fig, axes = plt.subplots(1, 4, figsize=(figures.WIDTH, 2.3), sharey=True)
for ax, (title, table) in zip(axes, panels.items(), strict=True):
    image = ax.imshow(table, vmin=0, vmax=1, origin="lower")
    ax.set(title=title, xlabel="blocks passed", xticks=range(6))
axes[0].set(ylabel="blocks passed", yticks=range(6))
fig.colorbar(image, ax=axes, label="CKA", shrink=0.7)
plt.show()

# %% tags=["claims"]
assert with_first[2:, 2:].min() > 0.99 and with_first[1:, 1:].min() > 0.9
assert abs(without[2, 5] - 0.7) < 0.08, "Predict: CKA falls to about"
assert lengths[:, 0].mean() > 20 * lengths[:, 1:].mean()
assert (np.diff(without[0]) < 0).all()
assert against.min() - 0.05 < without[0, 5] < against.max() + 0.05
assert 0.2 < against.min() and against.max() < 0.6
assert (against - shuffled).min() > 0.1
ends = [points[i].double().numpy() for i in (2, 5)]
library = gl.cka(ends[0] @ D.T @ P, ends[1] @ P)
assert np.isclose(library, without[2, 5], atol=1e-3)

# %% [markdown]
# The controls supply the scale. An untrained copy scores well above shuffled rows, since it too sees which tokens and positions repeat, so a middling CKA is no evidence of anything learned.
# All of this is one small model on one kind of text.
#
# ## Summary
#
# A gauge sends a point to $Dh + t$, a difference to $Dv$ and a reader to $D^{-\top} w$. A reader applied to a difference needs no metric. Every other comparison needs one, which must either travel with the
# vectors or be left alone by the gauges at the site. In the table, "stream" means the scales, rotations, shears and shifts of GPT-2's residual stream, which fold into its untied weights.
#
# | Method, and its kind | Gauges at its site | What may be claimed |
# |---|---|---|
# | Steering vector: a difference | stream | Its effect. A cosine after $P$ or under $C^{-1}$, with the metric named, beside shuffled labels. |
# | Least-squares probe: a reader | stream | Its scores, and that the label can be read; not that it is used. Its direction, as $Cw$. |
# | Logit lens: readers applied to points | stream, one gauge for all blocks | Its guesses; not that what it misses is absent. |
# | Unembedding: readers | diagonal; any $D$, with an extra layer; one vector added to all rows | Probabilities. Cosines of centred rows under $C_W^{-1}$ or $C$, beside random pairs. |
# | Sparse autoencoder: all three | stream | A given dictionary's activations. Variance explained after $P$. Features that recur across seeds and gauges. |
# | CKA between layers: points | stream | Its value after $P$, with outlying tokens checked, beside untrained and shuffled controls. |
#
# ## Exercises
#
# ::::{exercise} What kind is a gradient?
# :label: ex-interpretability-gradient
#
# *Pencil · easy · 10 minutes*
#
# Let $f(h)$ be a logit, as a function of the hidden vector, and $\nabla f$ its gradient. (a) Is $\nabla f$ a point, a difference or a reader? (b) For two inputs with points $h$ and $h'$, which gauges preserve
# $\nabla f^\top (h' - h)$, and which preserve the separate terms of that sum, one for each unit? (c) Is $\nabla f^\top h$ safe?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The twin computes $\tilde f(Dh + t) = f(h)$. Differentiate both sides.
# :::
# ::::
#
# :::{solution} ex-interpretability-gradient
# :class: dropdown
#
# (a) The chain rule gives $D^\top \nabla \tilde f = \nabla f$, so a gradient is a reader. (b) The sum is a reader applied to a difference, and survives every gauge. Its terms survive shifts and diagonal gauges,
# which multiply one factor by $D_{ii}$ and divide the other by it, and a permutation only reorders them. A rotation mixes them. So crediting single units makes sense after a ReLU, while in the stream it describes the gauge as well as the function.
# (c) It gains $\nabla \tilde f^\top t$, so not where arbitrary shifts exist. It treats $h$ as a difference from the origin, and a shift moves the origin. The stream's shifts are harmless, since $f$ ignores $\mathbf 1$ and so $\nabla f^\top \mathbf 1 = 0$.
# :::
#
# ::::{exercise} Whitened, and wrong
# :label: ex-interpretability-whitener
#
# *Code · easy · 10 minutes*
#
# A colleague fits a centring whitener to the points, passes both steering vectors through it, and reports the cosine below. Why is it so far from ours? Get the right answer from the same whitener.
#
# :::{admonition} Hint
# :class: dropdown tip
#
# The whitener expects points. What does it do to the zero vector?
# :::
# ::::

# %% tags=["starter"]
whitener = gl.Whitener(center=True).fit(H)
my_pair = whitener.transform(pair)  # replace this
print(f"cosine {cos(*my_pair):.3f}; ours was {cos(*pair, C_inv):.3f}")

# %% [markdown]
# :::{solution-start} ex-interpretability-whitener
# :class: dropdown
# :::
#
# The whitener subtracts $\mu$ from whatever it is given. Both results then contain the same long vector $-C^{-1/2}\mu$, and the cosine sees little else. To carry a difference, carry its two ends and subtract.

# %%
whitener = gl.Whitener(center=True).fit(H)
tips, origin = whitener.transform(pair), whitener.transform(np.zeros((1, 768)))
print(f"as points {cos(*tips):.3f}; as differences {cos(*tips - origin):.3f}")

# %% tags=["claims"]
assert cos(*tips) > 0.9
assert np.isclose(cos(*tips - origin), cos(*pair, C_inv), atol=1e-6)


# %% [markdown]
# :::{solution-end}
# :::
#
# ::::{exercise} Are separate concepts orthogonal?
# :label: ex-interpretability-concepts
#
# *Code · medium · 20 minutes*
#
# Make a plural direction by averaging differences of unembedding rows, such as "dogs" minus "dog", and a capital direction from "Dog" minus "dog". The starter does so for eight nouns, our own examples.
# Number and capitalisation can be varied separately, yet the causal cosine is well above zero. Is that evidence against the metric? Find a control.
#
# :::{admonition} Hint
# :class: dropdown tip
#
# What do the two averages have in common, whatever the metric?
# :::
# ::::

# %%
def concept(singulars, change):
    before = tokenizer.encode("".join(f" {s}" for s in singulars))
    after = tokenizer.encode("".join(f" {change(s)}" for s in singulars))
    return (W[after] - W[before]).mean(axis=0)  # each word is one token


some = ["dog", "cat", "car", "book", "tree", "house", "bird", "road"]
more = ["river", "king", "stone", "night", "door", "ship", "game", "school"]

# %% tags=["starter"]
my_plural = concept(some, lambda s: s + "s")
my_capital = concept(some, str.title)  # replace this by a fairer test
print(f"causal cosine {cos(my_plural, my_capital, causal):.2f}")

# %% [markdown]
# :::{solution-start} ex-interpretability-concepts
# :class: dropdown
# :::
#
# Both averages subtract the same eight rows, and so share whatever is peculiar to those words. We deal the sixteen nouns into two halves, twenty times, and take the capitals from the same half or from the other.

# %%
results, root = [], np.linalg.cholesky(causal)  # root @ root.T is the metric
for _ in range(20):
    halves = rng.permutation(some + more).reshape(2, 8)
    number = concept(halves[0], lambda s: s + "s")
    capitals = [concept(half, str.title) for half in halves]
    results.append(gl.cosine([number @ root], capitals @ root)[0])
results = pd.DataFrame(results, columns=["same nouns", "other nouns"])
results.agg(["mean", "std"]).round(2)

# %% tags=["claims"]
shared, apart = results.mean()
assert shared > 0.2 and 0.4 < apart / shared < 0.65
assert apart > 3 * tables["causal"][3:, 3:][np.triu_indices(300, k=1)].std()
for s in some + more:
    assert len(tokenizer.encode(f" {s} {s}s {s.title()}")) == 3

# %% [markdown]
# About half of the overlap came from sharing the words. The rest does not go away. Either the metric's assumptions fail for these
# concepts, or our word pairs differ in something else as well, such as how common the two forms are. Invariance never promised orthogonality.
#
# :::{solution-end}
# :::
#
# ::::{exercise} A push made from a reader
# :label: ex-interpretability-push
#
# *Open-ended, with code · hard · 25 minutes*
#
# At the output of the final LayerNorm, the reader `target` gives the logit of "are" minus that of "is". Find a push that raises it by 3 and disturbs the other logits little, by a recipe that gives the
# same logits in every gauge. The starter adds the reader itself. What would that recipe do in the twin with folded gains?
#
# :::{admonition} Hint
# :class: dropdown tip
#
# Any matrix that transforms as $C$ does turns a reader into a difference.
# :::
# ::::

# %%
target = np.subtract(*W[tokenizer.encode(" are is")])


def disturbance(push):
    """The spread of the changes in all logits, when the target rises by 3."""
    return np.std(W @ (3 * push / (target @ push)).astype(W.dtype))


# %% tags=["starter"]
my_push = target  # replace this
print(f"disturbance {disturbance(my_push):.2f}")

# %% [markdown]
# :::{solution-start} ex-interpretability-push
# :class: dropdown
# :::
#
# Entry by entry, the folded twin has points $h/g$ and the reader $gw$. Adding the one to the other gives $(h + g^2 w)/g$, so its push is our $g^2 w$. The invariant recipes are $Cw$ and $C_W^{-1} w$.

# %%
recipes = {
    "the reader": target,
    "the reader, gains folded": gain**2 * target,
    "covariance of points": np.cov(last.T) @ target,
    "causal": causal @ target,
}
spread = pd.Series({name: disturbance(x) for name, x in recipes.items()})
print(spread.round(2).to_string())

# %% tags=["claims"]
assert spread.idxmin() == "causal" and spread.idxmax() == "covariance of points"
assert abs(spread.iloc[1] / spread.iloc[0] - 1) > 0.1

# %% [markdown]
# The causal push wins, but we rigged the contest: the squared disturbance of a push $v$ is $v^\top C_W v$, and for a given $w^\top v$ that is least along $C_W^{-1} w$. The push $Cw$ disturbs most. It imitates what
# happens in our text when the target rises, side effects and all. Which is better depends on whether you want a precise edit or a natural one. Try weighting each token by its probability.
#
# :::{solution-end}
# :::
#
# ## Further reading
#
# {cite:t}`park2023` keep a model's hidden vectors and its unembedding in two spaces, tie the one to steering and the other to probing, and join them by their inner product. They note that it is one of a family.
# {cite:t}`panickssery2023` steer Llama 2 with averaged differences of the residual stream, and {cite:t}`marks2023` find that differences of means are more causally involved in a model's outputs than the directions of other probes.
# {cite:t}`belrose2023` call the logit lens brittle, and fit an affine map for each block to improve it. {cite:t}`sun2024` study the few enormous activations of language models.
