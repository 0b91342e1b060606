"""Stable-Baselines3: three agents learn for a few steps, and are saved and loaded."""

from reporting import report
from stable_baselines3 import DQN, PPO, SAC


def learned(kind, task, **options):
    agent = kind(
        "MlpPolicy", task, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **options
    )
    agent.learn(64).save("agent")
    return kind.load("agent", device="cpu").policy.state_dict()


replay = {"learning_starts": 40, "batch_size": 8, "buffer_size": 100}
report(
    ppo=learned(PPO, "CartPole-v1", n_steps=32, batch_size=16, n_epochs=2),
    dqn=learned(DQN, "CartPole-v1", **replay),
    sac=learned(SAC, "Pendulum-v1", **replay),
)
