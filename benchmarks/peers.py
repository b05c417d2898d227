"""The cost-aware methods that AskWorld is measured against. Each gives a curve of (mean spend, macro F1) points."""

import lightgbm
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from askworld.agents.baselines.cascade import Cascade
from askworld.agents.baselines.cascade_search import STEPS, in_turns
from askworld.agents.baselines.fan_out import FanOut
from askworld.core.metrics import macro_f1
from askworld.core.query import Limits
from askworld.core.replay import replay
from askworld.registry import registry

TREES = {"num_leaves": 6, "min_data_in_leaf": 10, "verbose": -1, "num_threads": 1}
ROUNDS = 60
SHORTLIST = 5
MOST_POLLS = 12
MASKS = 8  # of each label


def point(test, spent, says_yes):
    return float(np.mean(spent)), macro_f1(test.labels.predicate, test.labels.truth, says_yes)


def caps(recording):
    return np.geomspace(recording.costs.total_price / 100, recording.costs.total_price, 24)


def by_predicate(train, test):
    """For each predicate: its training part, its test rows, and the scores of both with 0 for no opinion."""
    for predicate in np.unique(test.labels.predicate):
        part, rows = train.subset(train.labels.predicate == predicate), test.labels.predicate == predicate
        scores = (
            np.nan_to_num(train.scores[part.labels.instance]),
            np.nan_to_num(test.scores[test.labels.instance[rows]]),
        )
        yield part, rows, *scores


def papers_method(train, test, seed):
    """A linear SVM with mean fill, and the best fixed set of polls for its margin."""
    policy = registry().agents["value-iteration"]().fit(train, seed)
    runs = (replay(policy, test, Limits(max_spend=cap)) for cap in caps(train))
    return [point(test, run.spent, run.says_yes) for run in runs]


def fan_out(train, test, seed, integrator, deadline=30.0):
    """Every poll at once, read by AskWorld's own integrator."""
    run = replay(FanOut(integrator).fit(train, seed), test, Limits(deadline))
    return [point(test, run.spent, run.says_yes)]


def cegb(train, test, seed):
    """LightGBM's cost-efficient boosting with lazy penalties. A query pays for the polls that its paths touch."""
    price, feature_poll = train.costs.price, train.catalog.feature_poll
    tradeoffs = np.append(np.geomspace(1, 1e-4, 17), 0) / np.median(price)
    spent, says_yes = np.zeros((len(tradeoffs), len(test))), np.zeros((len(tradeoffs), len(test)), dtype=bool)
    for part, rows, known, asked in by_predicate(train, test):
        for step, tradeoff in enumerate(tradeoffs):
            costs = {"cegb_tradeoff": tradeoff, "cegb_penalty_feature_lazy": price[feature_poll].tolist()}
            settings = TREES | costs | {"objective": "binary", "seed": seed}
            booster = lightgbm.train(settings, lightgbm.Dataset(known, part.labels.truth), ROUNDS)
            touched = np.zeros((len(asked), len(price)), dtype=bool)
            for tree in booster.dump_model()["tree_info"]:
                walk(tree["tree_structure"], asked, np.arange(len(asked)), touched, feature_poll)
            spent[step, rows], says_yes[step, rows] = touched @ price, booster.predict(asked) > 0.5
    return [point(test, *outcome) for outcome in zip(spent, says_yes, strict=True)]


def walk(node, scores, rows, touched, feature_poll):
    if "split_feature" in node and len(rows):
        touched[rows, feature_poll[node["split_feature"]]] = True
        left = scores[rows, node["split_feature"]] <= node["threshold"]
        walk(node["left_child"], scores, rows[left], touched, feature_poll)
        walk(node["right_child"], scores, rows[~left], touched, feature_poll)


def fixed_subset(train, test, seed):
    """Forward selection by cross-validated loss per price, with the classifier refitted for each budget."""
    budgets, price = caps(train), train.costs.price
    spent, says_yes = np.zeros((len(budgets), len(test))), np.zeros((len(budgets), len(test)), dtype=bool)
    for part, rows, known, asked in by_predicate(train, test):
        selection = Selection(part, known, seed)
        says_yes[:, rows] = part.labels.truth.mean() > 0.5
        # The second path ignores prices, and finds the one strong poll that beats many weak ones.
        subsets = [*selection.path(price), *selection.path(np.ones_like(price))]
        verdicts = {}
        for step, budget in enumerate(budgets):
            if fitting := [(loss, polls) for loss, polls in subsets if price[list(polls)].sum() <= budget * 1.000001]:
                _, polls = min(fitting)
                if polls not in verdicts:
                    columns = selection.columns(polls)
                    fitted = selection.classifier.fit(known[:, columns], part.labels.truth)
                    verdicts[polls] = fitted.predict(asked[:, columns])
                spent[step, rows], says_yes[step, rows] = price[list(polls)].sum(), verdicts[polls]
    return [point(test, *outcome) for outcome in zip(spent, says_yes, strict=True)]


class Selection:
    """One predicate's search, with the classifier that cross-validates best on all polls."""

    def __init__(self, part, scores, seed):
        self.scores, self.truth, self.feature_poll = scores, part.labels.truth, part.catalog.feature_poll
        self.folds, self.cache = PredefinedSplit(part.folds(3, seed)), {}
        linear = [make_pipeline(StandardScaler(), LogisticRegression(C=c, solver="liblinear")) for c in (0.1, 1)]
        choices = [*linear, lightgbm.LGBMClassifier(n_estimators=ROUNDS, **TREES)]
        self.classifier = min(choices, key=lambda choice: log_loss(self.truth, self.beliefs(choice, scores)))

    def beliefs(self, classifier, scores):
        return cross_val_predict(classifier, scores, self.truth, cv=self.folds, method="predict_proba")[:, 1]

    def columns(self, polls):
        return np.isin(self.feature_poll, polls)

    def tried(self, polls):
        polls = tuple(sorted(polls))
        if polls not in self.cache:
            belief = self.beliefs(self.classifier, self.scores[:, self.columns(polls)])
            self.cache[polls] = log_loss(self.truth, belief), belief
        return self.cache[polls]

    def path(self, price):
        """Yield (loss, polls) as polls are added. With many polls, only those that track the errors are tried."""
        polls, belief = (), np.full(len(self.truth), self.truth.mean())
        loss, centred = log_loss(self.truth, belief), self.scores - self.scores.mean(axis=0)
        while len(polls) < MOST_POLLS and (left := sorted(set(self.feature_poll) - set(polls))):
            if len(price) > 4 * SHORTLIST:
                tracking = ((self.truth - belief) @ centred) ** 2 / ((centred**2).sum(axis=0) + 1e-12)
                left = sorted(left, key=lambda poll: -tracking[self.feature_poll == poll].max() / price[poll])[
                    :SHORTLIST
                ]
            best = max(left, key=lambda poll: (loss - self.tried((*polls, poll))[0]) / price[poll])
            if self.tried((*polls, best))[0] >= loss:
                return
            polls = (*polls, best)
            loss, belief = self.tried(polls)
            yield loss, polls


def tuned_cascade(train, test, seed):
    """The agent `cascade`, with its SVM or with boosted trees: whichever does better on a third of the labels."""

    def curve(with_trees, train, test):
        trees = MaskedTrees(train, seed) if with_trees else None
        policy = Cascade(trees, trees and trees.shortlists).fit(train, seed)
        runs = (replay(policy, test, Limits(mean_spend=spend)) for spend in caps(train))
        return [point(test, run.spent, run.says_yes) for run in runs]

    aside = train.folds(3, seed) == 0
    tried = [curve(with_trees, train.subset(~aside), train.subset(aside)) for with_trees in (False, True)]
    return curve(np.mean(tried, axis=1)[:, 1].argmax(), train, test)


class MaskedTrees:
    """An integrator for a cascade: boosted trees for each predicate, trained on random threes of its shortlist."""

    def __init__(self, train, seed):
        rng, catalog, costs = np.random.default_rng(seed), train.catalog, train.costs
        self.boosters, self.shortlists = [], []

        def boosted(part, heard):
            inputs = self.inputs(catalog, heard & part.answered(), train.scores[part.labels.instance])
            settings = TREES | {"objective": "binary", "seed": seed, "num_leaves": 8}
            return lightgbm.train(settings, lightgbm.Dataset(inputs, part.labels.truth), 100)

        for predicate, allowed in enumerate(costs.allowed):
            rows = np.flatnonzero(train.labels.predicate == predicate)
            gain = np.bincount(
                catalog.feature_poll, boosted(train.subset(rows), True).feature_importance("gain"), len(allowed)
            )
            polls = in_turns(np.argsort([-gain / np.maximum(costs.price, 1e-12), -gain]), allowed)
            heard = np.zeros((MASKS * len(rows), len(allowed)), dtype=bool)
            places = rng.random((len(heard), len(polls))).argsort(axis=1)
            heard[:, polls] = places < rng.integers(1, STEPS + 1, (len(heard), 1))
            self.shortlists.append(polls)
            self.boosters.append(boosted(train.subset(np.tile(rows, MASKS)), heard))

    @staticmethod
    def inputs(catalog, heard, scores):
        return np.where(heard[:, catalog.feature_poll], np.nan_to_num(scores, nan=-1e9), np.nan)

    def belief(self, episode):
        inputs, belief = self.inputs(episode.catalog, episode.answered, episode.scores), np.empty(len(episode))
        for predicate in np.unique(episode.predicate):
            rows = episode.predicate == predicate
            belief[rows] = self.boosters[predicate].predict(inputs[rows], num_threads=1)
        return belief


PEERS = {
    "Paper's method": papers_method,
    "Best fixed subset": fixed_subset,
    "LightGBM CEGB": cegb,
    "Tuned cascade": tuned_cascade,
}
