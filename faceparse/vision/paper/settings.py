"""Settings of the search that the two papers describe, and of their proposer."""

from typing import Literal

from pydantic import Field

from faceparse.vision.section import Section


class SearchSettings(Section):
    parts: Literal["learned", "hog"] = Field("learned", description="Part responses; `hog` needs `--model`.")
    restrict_levels: bool = Field(True, description="Search three HOG levels round the face's size, not all.")
    restrict_regions: bool = Field(True, description="Search each part in its own region, not the whole window.")
    restrict_poses: bool = Field(True, description="Face-Track tries the previous pose and its neighbours, not all.")
    track_reach_cells: int = Field(1, ge=1, le=16, description="How far a part may move between frames, in cells.")
    occlusion_rescue: bool = Field(True, description="Accept a score from `theta2` up if its components look right.")
    theta1: float | None = Field(None, description="Least score that is a face by itself. Unset: the model's.")
    theta2: float | None = Field(None, description="Least score that can be rescued. Unset: the model's.")
    theta3: float | None = Field(None, description="Least `score_appearance` that rescues. Unset: the model's.")
    theta4: int | None = Field(
        None, ge=0, le=12, description="Least `score_threshold` that rescues. Unset: the model's."
    )


class ViolaJonesSettings(Section):
    min_neighbors: int = Field(1, ge=1, le=100, description="Hits that a box needs, less one. OpenCV's default is 3.")
    scale_step: float = Field(1.2, ge=1.01, le=2, description="Ratio of one size tried to the next. Lower is slower.")
    profiles: bool = Field(True, description="Run the profile cascade both ways as well as the frontal one.")
