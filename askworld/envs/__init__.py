"""The Gymnasium environment. Importing this registers it."""

import gymnasium

ID = "askworld/Polling-v0"

gymnasium.register(
    ID, entry_point="askworld.envs.polling:PollingEnv", vector_entry_point="askworld.envs.polling:PollingVectorEnv"
)
