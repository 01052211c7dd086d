"""What `harness serve-env` offers beyond dm_env_rpc. No client needs any of it."""

from gymnasium import Space
from pydantic import BaseModel, ConfigDict, Field

from agentd_client import spaces
from agentd_client.v1 import agentd_pb2

# A call of its own, so that other servers turn it down without their own code ever seeing it.
SERVICE, METHOD = "agentd.v1.GymnasiumEnvironment", "Describe"
LIFT_SETTING = "lift_time_limit"
FRAME_PROPERTY = "frame"


class Description(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", allow_inf_nan=False)

    name: str = Field(max_length=256)
    arguments_digest: str
    time_limit: int | None = Field(ge=1)
    renders: bool
    render_fps: float | None = Field(gt=0)
    observation_space: bytes
    action_space: bytes

    def spaces(self) -> tuple[Space, Space]:
        """Observations, then actions."""
        parse = agentd_pb2.Space.FromString
        return spaces.decode(parse(self.observation_space)), spaces.decode(parse(self.action_space))
