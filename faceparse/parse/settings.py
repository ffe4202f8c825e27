"""The settings that decide what is found in a picture."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FaceSettings(Section):
    min_height_px: float = Field(24, ge=8, description="Smallest face, in pixels.")
    min_height_share: float = Field(0.05, ge=0, le=1, description="Smallest face, as a share of the shorter side.")


class ProposerSettings(Section):
    kind: Literal["learned", "viola-jones", "none"] = "learned"
    every_frames: int = Field(8, ge=1, le=64)


class TrackingSettings(Section):
    enabled: bool = True
    look_back: bool = True
    gap_seconds: float = Field(1.0, ge=0, le=60)
