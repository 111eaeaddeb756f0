"""What a net's training did, as the settings and the story of its run."""

from downslope.descent.run import Run
from downslope.models.net.architecture import Architecture
from downslope.models.net.recipe import Recipe
from downslope.models.net.scaling.dates import DateInput
from downslope.tables.encoding import Encoding
from downslope.words import count, number

_RULE_NAMES = {"gd": "plain gradient descent", "momentum": "gradient descent with momentum", "adam": "Adam"}


def describe(run: Run, recipe: Recipe, architecture: Architecture) -> None:
    """Fill in the run's settings and story."""
    run.settings.update(
        method=recipe.rule,
        learning_rate=recipe.rate,
        rate_given=recipe.is_textbook,
        schedule=recipe.schedule if isinstance(recipe.schedule, str) else "custom",
        batch_size=recipe.batch_size,
        epochs=recipe.epochs and max(recipe.epochs, run.epochs),
        hidden_layer_sizes=list(recipe.hidden),
        activation=recipe.activation,
        dropout=recipe.dropout,
        weight_decay=recipe.weight_decay,
        members=recipe.members,
    )
    run.story = _story(run, recipe, architecture)


def rows_learnt(run: Run) -> int:
    """Older model files do not say, but their steps tell roughly."""
    return run.settings.get("rows") or run.evaluations * run.settings["batch_size"] // max(1, run.epochs)


def describe_date(date: DateInput, encoding: Encoding, has_trend: bool) -> str:
    parts = ", ".join(("trend", *date.cycles[:-1])) + "".join(f" and {last}" for last in date.cycles[-1:])
    beyond = "goes on in a straight line" if has_trend else "stays level"
    name = encoding.number_name(date.column)
    return f"The net was given the {parts} of {name!r}. Outside the fitted dates, the trend {beyond}."


def _story(run: Run, recipe: Recipe, architecture: Architecture) -> list[str]:
    nets = (
        "The net has" if recipe.members == 1 else f"The model is the mean of {recipe.members} nets, each with"
    )
    widths = ", ".join(map(str, recipe.hidden))
    layers = f"{count(len(recipe.hidden), 'hidden layer')} of {widths} {recipe.activation} units"
    story = [
        f"{nets} {layers if recipe.hidden else 'no hidden layer'} and {count(architecture.size, 'weight')}."
    ]
    pace = f"at the rate {number(recipe.rate)}"
    if recipe.schedule != "constant":
        pace += f", on the {run.settings['schedule']} schedule"
    elif recipe.epochs and not recipe.is_textbook:
        pace += ", lowered to zero along the way"
    story.append(
        f"The method was {_RULE_NAMES[recipe.rule]} on batches of {count(recipe.batch_size, 'row')}, {pace}."
    )
    if run.history.validation_loss and not recipe.is_textbook:
        rows = (
            f"{count(recipe.held_out, 'row')} held out from each net"
            if recipe.held_out
            else "the validation rows"
        )
        story.append(
            f"The weights are those of epoch {run.kept_epoch:,}, where the loss on {rows} was lowest "
            f"({number(run.history.validation_loss[run.kept_epoch])})."
        )
        if run.converged and run.kept_epoch < run.epochs:
            story[-1] += " That is the bottom that counts, so the rest of the budget was not used."
    return story
