"""Early stopping and its opposites: a longer budget, and a way off an early plateau.

The default schedule holds its rate and then decays it, so the hold can be lengthened at will. That is done
while the validation loss is falling fast. On a high plateau it may be the lasso that keeps a weak first
signal at zero, so the lasso is released before the plateau is taken for the bottom.
"""

from dataclasses import dataclass, field

from downslope.descent.point import Stop
from downslope.models.net.recipe import DECAY_SHARE, Recipe

# Early stopping's patience as a share of the budget, and a shorter one if the loss has risen by `RISE`.
# A net that has yet to find an interaction stays level for long, while one that overfits climbs.
PATIENCE, RISING_PATIENCE, RISE, LEAST_WAIT = 0.4, 0.2, 0.005, 3
WINDOW = 0.15  # The share of the budget over which progress is judged.
# The rate is held while a window takes this share off the validation loss, and that share off the first one.
# Once the rate decays, that alone lowers the loss, so a larger share is asked.
HELPS, HELPS_IN_DECAY, MATTERS = 0.05, 0.15, 0.001
# A plateau: the training loss has fallen by less than this share, and is over that share of the first one.
LEVEL, HIGH = 0.03, 0.5
RELEASE, RELEASED = 0.4, 0.1  # The factor on the lasso for each window on a plateau, until this much is left.


@dataclass
class Pace:
    """`added` is the number of epochs that the budget has gained, and `lasso_left` a factor on the lasso."""

    recipe: Recipe
    losses: list[float] = field(default_factory=list)
    validated: list[float] = field(default_factory=list)
    added: int = 0
    lasso_left: float = 1.0
    released_at: int = 0

    def after(self, loss: float, validation_loss: float) -> Stop | None:
        """Take in the losses of the start, or of one more epoch. Returns the reason to stop, if any."""
        self.losses.append(loss)
        self.validated.append(validation_loss)
        recipe, validated, epoch = self.recipe, self.validated, len(self.losses) - 1
        window = max(LEAST_WAIT, round(WINDOW * recipe.epochs))
        if epoch >= recipe.epochs + self.added:
            return "budget"
        if epoch > self.released_at + window and self._is_held_back(since=epoch - window):
            self.lasso_left, self.released_at = RELEASE * self.lasso_left, epoch
        self.added += epoch > window and self._is_worth_holding(epoch - self.added, window)
        if not should_stop_early(validated, recipe.epochs):
            return None
        return None if self._is_held_back(since=validated.index(min(validated)) + 1) else "converged"

    def _is_worth_holding(self, spent: int, window: int) -> bool:
        """Whether to put off the rate's decay by an epoch, with `spent` epochs of the budget gone."""
        recipe, validated = self.recipe, self.validated
        decayed = spent - int((1 - DECAY_SHARE) * recipe.epochs)
        if decayed < 0 or recipe.epochs + self.added >= recipe.most_epochs:
            return False
        before, share = min(validated[:-window]), HELPS_IN_DECAY if decayed else HELPS
        return before - min(validated[-window:]) > max(share * before, MATTERS * validated[0])

    def _is_held_back(self, since: int) -> bool:
        """Whether the training loss has been on a high plateau since an epoch, with some lasso to release."""
        losses, has_lasso = self.losses, self.recipe.lasso > 0 and self.lasso_left > RELEASED
        return has_lasso and min(losses[since:]) > max(HIGH * losses[0], (1 - LEVEL) * losses[since])


def should_stop_early(validation_losses: list[float], budget: int) -> bool:
    """Whether the patience since the lowest validation loss has run out. `budget` is in epochs."""
    lowest = min(validation_losses)
    waited = len(validation_losses) - 1 - validation_losses.index(lowest)
    has_risen = min(validation_losses[-LEAST_WAIT:]) > (1 + RISE) * lowest
    return waited >= max(LEAST_WAIT, budget * (RISING_PATIENCE if has_risen else PATIENCE))
