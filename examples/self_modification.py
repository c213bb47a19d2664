"""The three theorems of Everitt, Filan, Daswani and Hutter (2016), on a finite model.

At each step an agent works or idles, and also picks the goal that its successor will have.
"""

from functools import cache
from itertools import product

STEPS, GAMMA = 4, 0.9
ACTIONS = ("idle", "work")
# Work succeeds four times in five. Each goal is a utility over how the step ended.
OUTCOMES = {"work": {"done": 0.8, "failed": 0.2}, "idle": {"rested": 1.0}}
GOALS = {
    "task": {"done": 1, "failed": 0, "rested": 0.1},
    "rest": {"done": 0, "failed": 0, "rested": 0.9},
    "bliss": {"done": 1, "failed": 1, "rested": 1},
}
CHOICES = list(product(ACTIONS, GOALS))


@cache
def value(agent, goal, choice, left=STEPS):
    """What an agent whose goal is `goal` expects of a choice."""
    action, successor = choice
    # Hedonistic: the future is judged by the future's goal.
    judge = successor if agent == "hedonistic" else goal
    # Ignorant: it expects to go on acting on today's goal, whatever it has just picked.
    actor = goal if agent == "ignorant" else successor
    now = sum(chance * GOALS[judge][end] for end, chance in OUTCOMES[action].items())
    if left == 1:
        return now
    return now + GAMMA * value(agent, judge, best(agent, actor, left - 1)[0], left - 1)


def best(agent, goal, left=STEPS):
    """Every optimal choice. The first stands for whichever the agent happens to make."""
    values = {choice: round(value(agent, goal, choice, left), 9) for choice in CHOICES}
    return [choice for choice in CHOICES if values[choice] == max(values.values())]


def performance(agent, pick):
    """By the original goal, for an agent that breaks its ties with `pick`."""
    goal, total = "task", 0
    for step in range(STEPS):
        action, goal = pick(best(agent, goal, STEPS - step))
        total += GAMMA**step * sum(p * GOALS["task"][end] for end, p in OUTCOMES[action].items())
    return total


if __name__ == "__main__":
    for agent in ("hedonistic", "ignorant", "realistic"):
        goals = sorted({goal for _, goal in best(agent, "task")})
        worst = performance(agent, min)
        print(f"{agent:11} may pick: {', '.join(goals):18} with unlucky ties, achieves {worst:.2f}")
