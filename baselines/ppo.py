"""Train PPO on `JaxEnv` from states, wholly inside one `jit`, and score it on training and held-out binds."""

import time

import jax
import jax.numpy as jnp
import optax
import tyro
from jax import Array
from jaxtyping import PyTree

from svibjax.envs import JaxEnv, score_policy

ENVS, HORIZON, EPOCHS, MINIBATCHES, WIDTH = 256, 32, 3, 8, 64
DISCOUNT, LAMBDA, CLIP, LEARNING_RATE = 0.97, 0.9, 0.2, 2e-3


def features(env: JaxEnv, seen: dict) -> tuple[Array, Array]:
    """One table's inputs, in a frame whose x axis runs from the object to its goal; and that frame's axes [2, 2].

    The hidden properties are no input. The policy sees the object's factors, and must learn what they imply.
    """
    place, offset = seen["positions"][0], seen["goal"] - seen["positions"][0]
    distance = jnp.linalg.norm(offset) + 1e-6
    axes = jnp.array([offset, [-offset[1], offset[0]]]) / distance
    pusher, others = seen["pusher_positions"] - place, seen["positions"][1:] - seen["pusher_positions"]
    nearest = others[jnp.linalg.norm(others, axis=1).argmin()]
    vectors = [5 * pusher, pusher / jnp.linalg.norm(pusher), 3 * nearest, 3 * (place - 0.5)]
    vectors += [30 * seen["velocities"][0], 20 * seen["pusher_velocities"]]
    counts = map(len, env.task.vocabulary.values())
    factors = [jax.nn.one_hot(value, count) for value, count in zip(seen["factors"][0], counts, strict=True)]
    scalars = jnp.array([5 * distance, 5 * jnp.linalg.norm(pusher), 4 * jnp.abs(place - 0.5).max() - 1])
    return jnp.concatenate([(jnp.stack(vectors)[:, None] * axes).sum(axis=-1).ravel(), scalars, *factors]), axes


def potential(seen: dict) -> Array:
    """What the shaped reward is the change of: the object near its goal, and the pusher behind the object."""
    place, offset = seen["positions"][0], seen["goal"] - seen["positions"][0]
    behind = place - 0.12 * offset / (jnp.linalg.norm(offset) + 1e-6)
    return -4 * jnp.linalg.norm(offset) - jnp.linalg.norm(seen["pusher_positions"] - behind)


def network(key: Array, sizes: list[int], last_scale: float) -> list[tuple[Array, Array]]:
    scales, keys = [2**0.5] * (len(sizes) - 2) + [last_scale], jax.random.split(key, len(sizes))
    return [
        (jax.nn.initializers.orthogonal(scale)(keys[at], (sizes[at], sizes[at + 1])), jnp.zeros(sizes[at + 1]))
        for at, scale in enumerate(scales)
    ]


def apply(layers: list[tuple[Array, Array]], inputs: Array) -> Array:
    for weights, biases in layers[:-1]:
        inputs = jax.nn.relu(inputs @ weights + biases)
    return inputs @ layers[-1][0] + layers[-1][1]


def log_density(weights: PyTree, inputs: Array, actions: Array) -> Array:
    deviations = (actions - apply(weights["actor"], inputs)) / jnp.exp(weights["log_std"])
    return (-0.5 * deviations**2 - weights["log_std"]).sum(axis=-1)


def loss(weights: PyTree, batch: tuple[Array, ...]) -> Array:
    inputs, actions, old_log_density, advantages, returns = batch
    ratio = jnp.exp(log_density(weights, inputs, actions) - old_log_density)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages).mean()
    return 0.5 * ((apply(weights["critic"], inputs)[..., 0] - returns) ** 2).mean() - gain


def train(env: JaxEnv, updates: int, key: Array) -> tuple[PyTree, Array]:
    """Return the weights, and for each update the share of its finished episodes that reached their goals."""
    look, (key, *keys) = jax.vmap(lambda seen: features(env, seen)), jax.random.split(key, 4)
    seen, state = jax.vmap(env.reset)(jax.random.split(keys[0], ENVS))
    sizes = [look(seen)[0].shape[1], WIDTH, WIDTH]
    weights = {"actor": network(keys[1], [*sizes, 2], 0.01), "critic": network(keys[2], [*sizes, 1], 1.0)}
    weights["log_std"] = jnp.full(2, -0.7, jnp.float32)
    rate = optax.linear_schedule(LEARNING_RATE, 0, updates * EPOCHS * MINIBATCHES)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(rate))

    def learn(carry: PyTree, batch: PyTree) -> tuple[PyTree, None]:
        changes, moments = optimizer.update(jax.grad(loss)(carry[0], batch), carry[1])
        return (optax.apply_updates(carry[0], changes), moments), None

    def update(carry: PyTree, key: Array) -> tuple[PyTree, Array]:
        (weights, moments), world = carry

        def act(world: PyTree, noise: Array) -> tuple[PyTree, PyTree]:
            inputs, axes = look(world[0])
            actions = apply(weights["actor"], inputs) + jnp.exp(weights["log_std"]) * noise
            step = jax.vmap(env.step, (None, 0, 0))
            seen, state, _, reached, cut, info = step(key, world[1], (actions[..., None] * axes).sum(axis=1))
            reward = reached + jax.vmap(potential)(info["final_observation"]) - jax.vmap(potential)(world[0])
            return (seen, state), (inputs, actions, reward, reached, reached | cut, look(info["final_observation"])[0])

        world, steps = jax.lax.scan(act, world, jax.random.normal(key, (HORIZON, ENVS, 2)))
        inputs, actions, rewards, reached, ended, following = steps
        values, next_values = (apply(weights["critic"], each)[..., 0] for each in (inputs, following))

        def accumulate(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            return (now[0] + DISCOUNT * LAMBDA * ~now[1] * later,) * 2

        errors = rewards + DISCOUNT * ~reached * next_values - values
        advantages = jax.lax.scan(accumulate, jnp.zeros(ENVS), (errors, ended), reverse=True)[1]
        data = inputs, actions, log_density(weights, inputs, actions), advantages, advantages + values
        orders = jax.random.permutation(jax.random.fold_in(key, 1), jnp.tile(jnp.arange(ENVS), (EPOCHS, 1)), 1, True)
        batches = jax.tree.map(lambda field: field.swapaxes(0, 1)[orders.reshape(EPOCHS * MINIBATCHES, -1)], data)
        return (jax.lax.scan(learn, (weights, moments), batches)[0], world), reached.sum() / ended.sum().clip(1)

    start = (weights, optimizer.init(weights)), (seen, state)
    ((weights, _), _), success = jax.lax.scan(update, start, jax.random.split(key, updates))
    return weights, success


def main(task: str = "dynamics/dsprites/M-NA", updates: int = 200, seed: int = 0) -> None:
    """Train for `updates` × 8,192 steps, and print the share of 1,024 goals in each split that the policy reaches."""
    env, started = JaxEnv(task, observation="state"), time.process_time()
    weights, success = jax.device_get(jax.jit(train, static_argnums=(0, 1))(env, updates, jax.random.key(seed)))
    print(f"{time.process_time() - started:.0f} s of CPU; in training:", success[:: -(-updates // 10)].round(2))

    def ppo(key: Array, state: PyTree, goal: PyTree) -> Array:
        inputs, axes = features(env, {**state, "goal": goal.positions[0]})
        return apply(weights["actor"], inputs) @ axes

    for name, policy in {"PPO": ppo, "random": "random"}.items():
        for split, score in score_policy(policy, task).items():
            print(f"{name} on {split}: {score.rate:.1%} ({score.interval[0]:.1%} to {score.interval[1]:.1%})")


if __name__ == "__main__":
    tyro.cli(main)
