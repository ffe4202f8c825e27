"""The settings that decide what is found in a picture. docs/settings.md gives each one's trade-off."""

from typing import Literal, Self

from pydantic import Field, model_validator

from faceparse.vision.paper.settings import SearchSettings, ViolaJonesSettings
from faceparse.vision.section import Section


class FaceSettings(Section):
    min_height_px: float = Field(20, ge=10, description="Smallest face, in pixels.")
    min_height_share: float = Field(0.025, ge=0, le=1, description="Smallest face, as a share of the shorter side.")
    max_overlap: float = Field(
        0.5, ge=0, le=1, description="Share of the smaller box that two faces may have in common."
    )

    def min_height(self, width: int, height: int) -> float:
        return max(self.min_height_px, self.min_height_share * min(width, height))


class ProposerSettings(Section):
    kind: Literal["learned", "viola-jones", "none"] = Field("learned", description="`none` searches everywhere.")
    min_score: float = Field(0.27, gt=0, lt=1, description="Least confidence that is worth a Face-Detect.")
    weight: float = Field(2.25, ge=0, le=10, description="How much of the learned proposer's logit goes into a score.")
    face_px: float = Field(10, ge=8, le=48, description="Height at which it sees the smallest face.")
    every_frames: int = Field(18, ge=1, le=64, description="Most frames between passes.")
    every_seconds: float = Field(0.6, ge=0, description="Most time between passes.")
    glances: bool = Field(
        True, description="While a shot has no small face, every other pass looks for larger ones only."
    )


class TrackingSettings(Section):
    enabled: bool = Field(True, description="Follow faces with Face-Track. Off, every frame is searched as a still.")
    look_back: bool = Field(True, description="Follow a new face back to the last pass, and drop unconfirmed tracks.")
    slack: float = Field(3.0, ge=0, description="How far below `theta2` a followed face may briefly score.")
    gap_seconds: float = Field(2.0, ge=0, le=60, description="How long a face may be hidden and keep its track.")
    confirming_frames: int = Field(3, ge=1, le=10, description="Accepted fits that a track needs, or it is dropped.")
    appearance: bool = Field(True, description="End a track when its face changes, and resume one only by a like face.")


class PeopleSettings(Section):
    model: str | None = Field(None, description="An ONNX embedder to use in place of the shipped one.")
    channels: Literal["rgb", "bgr"] = Field("rgb", description="The order of colours that it takes.")
    mean: float = Field(0, description="Taken from each pixel value, of 0 to 255, first.")
    deviation: float = Field(1, gt=0, description="What the result is divided by.")
    threshold: float | None = Field(None, gt=0, lt=1, description="Least similarity at which two are one person.")

    @property
    def least_similarity(self) -> float:
        """The shipped network is small, and gives strangers higher cosines than the usual embedders do."""
        return self.threshold or (0.35 if self.model else 0.365)


class ParseSettings(Section):
    model: str | None = Field(None, description="Zhu and Ramanan's `.mat` file, for HOG parts.")
    weights: str | None = Field(None, description="A folder of weights from `jobs/train.py`, in place of the shipped.")
    sample_seconds: float = Field(0, ge=0, le=3600, description="Examine about one frame in this long. 0: every frame.")
    deblocking: Literal["auto", "all", "references", "none"] = Field(
        "auto", description="Which pictures of H.264 and HEVC the decoder smooths."
    )
    faces: FaceSettings = FaceSettings()
    proposer: ProposerSettings = ProposerSettings()
    search: SearchSettings = SearchSettings()
    tracking: TrackingSettings = TrackingSettings()
    people: PeopleSettings = PeopleSettings()
    viola_jones: ViolaJonesSettings = ViolaJonesSettings()

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.proposer.kind == "none" and self.search.parts != "hog":
            raise ValueError('proposer.kind = "none" needs search.parts = "hog"')
        return self
