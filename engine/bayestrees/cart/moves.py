"""The four reversible-jump moves of the single-tree sampler.

The prior of a tree with k leaves is proportional to

    exp(-size_penalty * k) / Catalan(k - 1) * product over its splits of 1 / (features * the feature's rules)

if every leaf has enough rows, and zero otherwise. Each ratio below follows from that. `i` is a move's index
in the `VariateBatch`, and each `_try_*` function returns whether its move was accepted.
"""

import math
from typing import NamedTuple

import numpy as np

from bayestrees.cart.tree import (
    CART_ROOT,
    FREE_LIST,
    LEAF_LIST,
    NO_SMALL_LEAF,
    PRUNABLE_LIST,
    SPLIT_LIST,
    TOO_MANY_SMALL_LEAVES,
    VISIT_LIST,
    CartTree,
    begin_trial,
    commit_trial,
    compute_log_marginal,
    count_left_rows,
    get_rule_range,
    prune_split,
    push_node,
    rebuild_node_lists,
    route_rows,
    split_leaf,
    visit_children,
)
from bayestrees.jit import normal
from bayestrees.jit.decorators import jit_fastmath, jit_inline, jit_kernel, to_signed
from bayestrees.jit.random_streams import draw_uint64, hash_to_uint32, hash_to_uniform
from bayestrees.rules import SplitRules
from bayestrees.splits import LEAF, MAX_TREE_DEPTH
from bayestrees.types import Array

CART_MOVES = ("birth", "death", "change-split", "change-rule")
CART_BIRTH, CART_DEATH, CHANGE_SPLIT, CHANGE_RULE = range(4)
VARIATE_BATCH_SIZE = 256
_MAX_RULE_ATTEMPTS = 20


class VariateBatch(NamedTuple):
    """Random variates for `VARIATE_BATCH_SIZE` moves, drawn in advance with vector instructions.

    Drawn one at a time, each would stall the branch that depends on it.
    """

    move: Array  # uint32 (batch,): index into CART_MOVES
    choices: Array  # uint32 (3, batch): random words that select the node, the feature and the threshold
    shift_noise: Array  # float32 (batch,): standard normal
    log_uniform: Array  # float32 (batch,): a move is accepted if its log ratio exceeds this

    @classmethod
    def allocate_batch(cls) -> VariateBatch:
        size = VARIATE_BATCH_SIZE
        return cls(
            np.zeros(size, np.uint32), np.zeros((3, size), np.uint32), *np.zeros((2, size), np.float32)
        )


@jit_fastmath
def refill_variates(variates: VariateBatch, move_cdf: Array, stream: Array) -> None:
    """Overwrite `variates` with draws from `stream`. `move_cdf` is float32 of shape (4,)."""
    key, (first, second, third, _) = draw_uint64(stream), move_cdf
    for i in range(VARIATE_BATCH_SIZE):
        uniform = hash_to_uniform(key, i)
        variates.move[i] = (
            np.uint32(uniform > first) + np.uint32(uniform > second) + np.uint32(uniform > third)
        )
    for i in range(VARIATE_BATCH_SIZE):
        variates.shift_noise[i] = normal.compute_fast_quantile(hash_to_uniform(key, VARIATE_BATCH_SIZE + i))
    for i in range(VARIATE_BATCH_SIZE):
        variates.log_uniform[i] = normal.compute_fast_log(hash_to_uniform(key, 2 * VARIATE_BATCH_SIZE + i))
    for row in range(3):
        for i in range(VARIATE_BATCH_SIZE):
            variates.choices[row, i] = hash_to_uint32(key, (3 + row) * VARIATE_BATCH_SIZE + i)


@jit_inline
def scale_to_index(word: np.uint32, count: int) -> np.uint32:
    """Map the uniform random `word` to an integer in [0, `count`)."""
    return np.uint32(np.uint64(word) * np.uint64(count) >> np.uint64(32))


class ProposalContext(NamedTuple):
    move_cdf: Array  # float32 (4,), in the order of CART_MOVES
    log_birth_odds: Array  # float64 (max_leaves + 1,), from `compute_log_birth_odds`
    log_table: Array  # float64: log_table[n] = log(n)
    features: Array  # int64: indices of the features that have rules
    min_leaf_rows: int
    shift_sd: float  # the standard deviation of a change-rule move, in rules
    as_published: bool  # redraw thresholds until they divide the node's rows, and apply no Hastings ratio
    stream: Array  # uint64 (1,)
    move_counts: Array  # int64 (2, 4): proposed and accepted


@jit_inline
def _select_listed_node(tree: CartTree, list_id: int, variates: VariateBatch, i: int) -> int:
    index = scale_to_index(variates.choices[0, i], tree.list_lengths[list_id])
    return to_signed(tree.node_lists[list_id, index])


@jit_inline
def _compute_log_rule_ratio(
    tree: CartTree, rules: SplitRules, context: ProposalContext, index: int, rule: int
) -> float:
    """Return the log of the prior probability of `rule` over its proposal probability at node `index`."""
    feature = to_signed(np.uint32(rules.feature[np.uint32(rule)]))
    start, stop = get_rule_range(tree, index, feature)
    rule_count = rules.rule_starts[feature + 1] - rules.rule_starts[feature]
    log_ratio = context.log_table[np.uint32(stop - start)] - context.log_table[np.uint32(rule_count)]
    return 0.0 if context.as_published else float(log_ratio)


@jit_inline
def _propose_rule(
    tree: CartTree,
    rules: SplitRules,
    context: ProposalContext,
    variates: VariateBatch,
    i: int,
    index: int,
    is_shift: bool,
) -> int:
    """Begin a trial at node `index`, and return a rule that no ancestor decides, or `LEAF` on failure.

    The rule is near the node's current one if `is_shift`, and otherwise on a random feature.
    """
    node, word, noise = tree.nodes[index], variates.choices[2, i], variates.shift_noise[i]
    begin_trial(tree, index)
    random_feature = context.features[scale_to_index(variates.choices[1, i], len(context.features))]
    feature = to_signed(np.uint32(rules.feature[node["rule"]] if is_shift else random_feature))
    start, stop = get_rule_range(tree, index, feature)
    for _ in range(_MAX_RULE_ATTEMPTS):
        if is_shift:
            distance = context.shift_sd * noise
            rule = node["rule"] + (math.ceil(distance) if distance > 0 else math.floor(distance))
        else:
            rule = start + to_signed(scale_to_index(word, stop - start))
        if not context.as_published:
            return rule if start <= rule < stop else LEAF
        row_count = node["negatives"] + node["positives"]
        if start <= rule < stop and 0 < sum(count_left_rows(tree, rules, tree.visits[0], rule)) < row_count:
            return int(rule)
        bits = draw_uint64(context.stream)
        word, noise = np.uint32(bits), normal.compute_fast_quantile(hash_to_uniform(bits, 0))
    return LEAF


@jit_inline
def _compute_log_birth_ratio(context: ProposalContext, leaf_count: int, prunable_count: int) -> float:
    """Return the structural log ratio of a birth, from `leaf_count` before it and `prunable_count` after."""
    log_odds = context.log_birth_odds[np.uint32(leaf_count)]
    return float(log_odds - context.log_table[np.uint32(prunable_count)])


@jit_inline
def _try_birth(
    tree: CartTree, rules: SplitRules, context: ProposalContext, variates: VariateBatch, i: int
) -> bool:
    index = _select_listed_node(tree, LEAF_LIST, variates, i)
    node, min_rows = tree.nodes[index], context.min_leaf_rows
    size = to_signed(node["negatives"] + node["positives"])
    if (size < 2 * min_rows) | (tree.list_lengths[FREE_LIST] == 0) | (node["depth"] == MAX_TREE_DEPTH - 1):
        return False
    rule = _propose_rule(tree, rules, context, variates, i, index, False)
    if rule == LEAF:
        return False
    is_parent_prunable = (index != CART_ROOT) & (tree.nodes[node["parent"]]["leaf_count"] == 2)
    prunable_count = tree.list_lengths[PRUNABLE_LIST] + 1 - is_parent_prunable
    log_ratio = _compute_log_birth_ratio(context, tree.list_lengths[LEAF_LIST], prunable_count)
    log_ratio += _compute_log_rule_ratio(tree, rules, context, index, rule)
    negatives, positives = count_left_rows(tree, rules, tree.visits[0], rule)
    split_marginal = compute_log_marginal(tree, negatives, positives)
    split_marginal += compute_log_marginal(tree, node["negatives"] - negatives, node["positives"] - positives)
    large_enough = min(negatives + positives, size - negatives - positives) >= min_rows
    if not large_enough & (split_marginal - node["log_marginal"] + log_ratio > variates.log_uniform[i]):
        return False
    split_leaf(tree, index, rule)
    visit_children(tree, tree.visits[0], negatives, positives, False)
    return True


@jit_inline
def _try_death(
    tree: CartTree, rules: SplitRules, context: ProposalContext, variates: VariateBatch, i: int
) -> bool:
    index = _select_listed_node(tree, PRUNABLE_LIST, variates, i)
    node = tree.nodes[index]
    split_marginal = tree.nodes[node["left"]]["log_marginal"] + tree.nodes[node["right"]]["log_marginal"]
    lengths = tree.list_lengths
    log_ratio = _compute_log_birth_ratio(context, lengths[LEAF_LIST] - 1, lengths[PRUNABLE_LIST])
    log_ratio += _compute_log_rule_ratio(tree, rules, context, index, node["rule"])
    if node["log_marginal"] - split_marginal - log_ratio <= variates.log_uniform[i]:
        return False
    prune_split(tree, index)
    lengths[VISIT_LIST] = 0  # an empty trial, as no row is rerouted
    return True


@jit_inline
def _try_drop_small_leaf(
    tree: CartTree, rules: SplitRules, context: ProposalContext, root: int, leaf: int, log_uniform: float
) -> bool:
    """Try sweeping: drop the `leaf` that a change at `root` made too small, accepting it as a death."""
    parent = tree.nodes[tree.nodes[leaf]["parent"]]
    saved = (parent["rule"], parent["left"], parent["right"], parent["log_marginal"])
    sibling_index = to_signed(parent["left"] + parent["right"]) - leaf
    sibling = tree.nodes[sibling_index]
    parent["rule"], parent["left"], parent["right"] = sibling["rule"], sibling["left"], sibling["right"]
    parent["log_marginal"] = sibling["log_marginal"]
    gain, small_leaf = route_rows(tree, rules, root, context.min_leaf_rows, True, False)
    lengths = tree.list_lengths
    log_ratio = _compute_log_birth_ratio(context, lengths[LEAF_LIST] - 1, lengths[PRUNABLE_LIST])
    if small_leaf == NO_SMALL_LEAF and gain - tree.nodes[leaf]["log_marginal"] - log_ratio > log_uniform:
        push_node(tree, FREE_LIST, leaf)
        push_node(tree, FREE_LIST, sibling_index)
        rebuild_node_lists(tree)
        return True
    parent["rule"], parent["left"], parent["right"], parent["log_marginal"] = saved
    return False


@jit_inline
def _try_change(
    tree: CartTree,
    rules: SplitRules,
    context: ProposalContext,
    variates: VariateBatch,
    i: int,
    sweeping: bool,
) -> bool:
    index = _select_listed_node(tree, SPLIT_LIST, variates, i)
    node = tree.nodes[index]
    old_rule = node["rule"]
    rule = _propose_rule(tree, rules, context, variates, i, index, variates.move[i] == CHANGE_RULE)
    if rule == LEAF:
        return False
    node["rule"] = rule
    same_feature = rules.feature[rule] == rules.feature[old_rule]
    gain, small_leaf = route_rows(tree, rules, index, context.min_leaf_rows, sweeping, same_feature)
    if small_leaf == NO_SMALL_LEAF:
        log_hastings = _compute_log_rule_ratio(tree, rules, context, index, rule)
        log_hastings -= _compute_log_rule_ratio(tree, rules, context, index, old_rule)
        if gain + log_hastings > variates.log_uniform[i]:
            return True
    elif small_leaf != TOO_MANY_SMALL_LEAVES and _try_drop_small_leaf(
        tree, rules, context, index, small_leaf, variates.log_uniform[i]
    ):
        return True
    node["rule"] = old_rule
    return False


@jit_kernel
def run_moves(
    tree: CartTree,
    rules: SplitRules,
    context: ProposalContext,
    variates: VariateBatch,
    move_count: int,
    sweeping: bool,
) -> float:
    """Run `move_count` moves on `tree`, in place, and return its log marginal likelihood.

    If `sweeping`, a change may drop one leaf that it makes too small. An accepted move leaves a trial with
    the rows' new routing, which is then committed. The array shapes are documented on the argument classes.
    """
    rebuild_node_lists(tree)
    for step in range(move_count if len(context.features) else 0):
        i = step & (VARIATE_BATCH_SIZE - 1)
        if i == 0:
            refill_variates(variates, context.move_cdf, context.stream)
        move = variates.move[i]
        context.move_counts[0, move] += 1
        if move == CART_BIRTH:
            accepted = _try_birth(tree, rules, context, variates, i)
        elif not tree.list_lengths[SPLIT_LIST]:
            accepted = False
        elif move == CART_DEATH:
            accepted = _try_death(tree, rules, context, variates, i)
        else:
            accepted = _try_change(tree, rules, context, variates, i, sweeping)
        if accepted:
            context.move_counts[1, move] += 1
            commit_trial(tree, rules)
    rebuild_node_lists(tree)
    total = 0.0
    for index in range(tree.list_lengths[LEAF_LIST]):
        total += tree.nodes[tree.node_lists[LEAF_LIST, index]]["log_marginal"]
    return total
