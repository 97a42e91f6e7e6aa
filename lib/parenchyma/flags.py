"""Every flag that a result can carry, in one table.

A *note* informs. A *doubt* means that the number may be wrong, and holds the case for review. What cannot be
right is neither: it is an `InputError`, with no number.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Flag:
    """A named remark on a result.

    Attributes
    ----------
    name : str
        Its name in result.json and results.csv.
    kind : {"note", "doubt"}
        Whether the number may be wrong.
    title : str
        A few plain words for a reader.
    message : str
        What was seen and what to check. In `FLAGS` it has a place in braces for each measured value.
    """

    name: str
    kind: Literal["note", "doubt"]
    title: str
    message: str


_LUNG = (
    Flag(
        "low_snr", "doubt", "Noisy gas image",
        "The SNR of the ventilated lung is {snr:.1f}, below {least_snr:g}. Noise blurs the line between "
        "defect and ventilated lung, so check the defect map by eye.",
    ),
    Flag(
        "implausible_lung_volume", "doubt", "Implausible lung volume",
        "The lung volume is {volume_l:.2f} L, outside {least_l:g} to {most_l:g} L. Check the mask, and the "
        "voxel size in the header.",
    ),
    Flag(
        "lung_cut_off", "note", "Lungs only partly imaged",
        "The lungs run into the edge of the field of view at the {sides}. Volumes and VDP cover only the "
        "part that was imaged.",
    ),
    Flag(
        "p_l_near_cutoff", "doubt", "P_L is close to a cutoff",
        "P_L is {p_l_percent:.2f}%, close to the cutoff at {cutoff_percent:g}%, where the option and so the "
        "VDP can jump. Turn on blend_options, or compare scans under one fixed option.",
    ),
    Flag(
        "shading_or_disease", "doubt", "Coil shading or disease?",
        "Part of the lung is dim in a way that either the coil or disease could cause. The VDP is {low:.1f}% "
        "if it is shading, and {high:.1f}% if it is disease. Give a bias map or a flip-angle map, or compare "
        "with other scans from this coil.",
    ),
    Flag(
        "lung_not_imaged", "doubt", "Part of the lungs was not imaged",
        "The gas image is filled with zeros over {fraction:.0%} of the lungs, which were left out. Check "
        "that the scan missed that part, and paint it back in if it is defect.",
    ),
    Flag(
        "snr_unknown", "note", "The SNR could not be measured",
        "The gas image's background is blank, so its SNR cannot be measured. {seen}.",
    ),
    Flag("no_proton_image", "note", "No proton image", "{consequence}"),
    Flag(
        "airway_in_mask", "note", "Airways inside the lung mask",
        "The lung mask holds {airway_ml:.0f} mL of what looks like large airway, and was used as it is. "
        "Airways are bright, so they raise P_L and count as ventilated lung. Check the overlay, and paint "
        "them out if they are airways.",
    ),
    Flag(
        "mask_mismatch", "doubt", "The mask may not fit the gas image",
        "{seen}. Check that the mask covers both lungs and lines up with them: a misplaced mask reads as "
        "defects.",
    ),
    Flag(
        "cavity_disputed", "doubt", "Region growing may not have found the lungs",
        "The region grown from the seeds is in doubt: {seen}. Check it on every slice, with a seed in each "
        "lung and none elsewhere.",
    ),
    Flag(
        "poor_registration", "doubt", "The proton and gas images may not line up",
        "The registration of proton to gas is in doubt: {seen}. Check the lungs' outline on the gas image, "
        "and that both scans are of one patient and the same way round. Pick landmarks or correct the mask "
        "if it is off.",
    ),
    Flag(
        "unventilated_rind", "doubt", "The gas stops short of the chest wall",
        "The gas ends about {rind_mm:.0f} mm inside the wall all round. A thick gap reads as defect, and a "
        "thin one is lost. Check that the lungs' outline follows the chest wall, and the defect map there.",
    ),
)  # fmt: skip

_LIVER = (
    Flag(
        "lower_bound", "note", "Iron is beyond this protocol's range",
        "The signal has sunk to the noise by the second echo ({echo_time_ms:.3g} ms). The true figure may "
        "be far higher than this one. Earlier, closer echoes would measure it.",
    ),
    Flag(
        "slice_beyond_range", "doubt", "Some slices are beyond this protocol's range",
        "In slice {slices}, the signal has sunk to the noise by the second echo. The map and the median take "
        "the lower bound there. Check those slices for lung, gas or metal.",
    ),
    Flag(
        "liver_dark", "doubt", "The liver is already black at the first echo",
        "At {echo_time_ms:.3g} ms the ROI is far darker than the tissue around it, so its slow decay is held "
        "to be a residue, and R2* is bounded by what was lost before then. Check that the ROI is liver and "
        "that no coil has failed, and scan again with an earlier first echo.",
    ),
    Flag(
        "field_gradient", "note", "An uneven field raises R2*",
        "The decay speeds up with echo time, as in a field gradient, which may account for "
        "{dephasing_per_s:.0f}/s of R2*. The figure is not corrected for it, but the interval allows for it. "
        "Thinner slices, further from the lung, would lessen it.",
    ),
    Flag(
        "offset_not_determined", "note", "The offset was held at zero",
        "The decay does not level off within these echoes, so the offset model has no best fit. Its constant "
        "was held at zero.",
    ),
    Flag("no_lic", "note", "No iron concentration", "{reason}"),
    Flag(
        "wide_interval", "doubt", "R2* is poorly determined",
        "R2* could be anywhere from {low_per_s:.0f} to {high_per_s:.0f}/s. The region is small or uneven, or "
        "these echoes cannot tell iron from fat, noise or an uneven field.",
    ),
    Flag(
        "poor_fit", "doubt", "The decay does not follow the model",
        "The liver's typical decay departs from the full model by {misfit:.1%} of its signal, and most at "
        "{echo_time_ms:.3g} ms. If one echo is spoilt, leave it out in liver_decay. If not, check the echo "
        "times and field strength, and look for other organs in the ROI.",
    ),
    Flag(
        "floor_mismatch", "note", "The noise floor differs from the background",
        "The liver's late echoes level off at {ratio:.1f} times the background noise, and that level was "
        "used. Parallel imaging or intensity correction can cause this; so can ghosts.",
    ),
    Flag(
        "fat_not_corrected", "doubt", "Fat biases this model",
        "The liver holds about {fat_percent:.0f}% fat, which biases the {model} model. Compare the corrected "
        "model's figure.",
    ),
    Flag(
        "failed_pixels", "doubt", "Many pixels could not be fitted",
        "{failed} of the ROI's {pixels} pixels show no decay, and were left out. Check that the ROI lies "
        "inside the liver.",
    ),
    Flag("small_roi", "doubt", "Small ROI", "Only {pixels} pixels were measured. Draw a larger ROI."),
    Flag(
        "roi_labels_merged", "note", "The ROI has several labels",
        "The headline figure is for the ROI's {labels} labels together. To measure one alone, give it as the "
        "ROI; a regions image, or else the ROI itself, gives a figure for each label.",
    ),
    Flag(
        "roi_doubtful", "doubt", "The ROI may not be liver",
        "The liver ROI is doubtful: {seen}. Check it in the report. {advice}",
    ),
    Flag(
        "vessels_excessive", "doubt", "Too much was excluded as vessel",
        "{vessel_percent:.0f}% of the ROI was excluded as vessel, which is more than a liver holds. The "
        "clusters may follow coil shading or noise: check the vessel mask.",
    ),
)  # fmt: skip

_CHANGE = (
    Flag(
        "visits_do_not_match", "doubt", "The two visits may not be of one chest",
        "The registration of the visits is in doubt: {seen}. Check that both scans are of one subject and "
        "the same way round, and check both lung masks.",
    ),
    Flag(
        "lung_not_compared", "doubt", "Part of the lungs was not compared",
        "The later visit's lungs or field of view lack {percent:.0f}% of the earlier lungs, which was left "
        "out. Check that neither lung mask misses a defect.",
    ),
    Flag(
        "earlier_visit_in_doubt", "doubt", "The earlier visit is in doubt",
        "Its own analysis raised a doubt ({doubts}). Check its report.",
    ),
    Flag(
        "later_visit_in_doubt", "doubt", "The later visit is in doubt",
        "Its own analysis raised a doubt ({doubts}). Check its report.",
    ),
    Flag(
        "visits_analysed_differently", "doubt", "The visits were analysed differently",
        "A difference in the analysis can pass for change: {seen}. Analyse both scans in the same way.",
    ),
    Flag(
        "option_changed", "note", "The visits took different K-means options",
        "Adaptive K-means took option {before} and then {after}. A change of option itself moves the "
        "defects' borders. To rule that out, hold one option at both visits.",
    ),
    Flag(
        "vessels_at_one_visit", "note", "Vessels were excluded at one visit only",
        "Large vessels may count as defects at the other visit, and so as change.",
    ),
    Flag("same_scan", "note", "Both visits are the same scan", "Any change comes from the analysis alone."),
)  # fmt: skip

_STUDY = (
    Flag(
        "input_used_twice", "doubt", "A scan is used by two cases",
        "Another row of the sheet names the same scan. Check the paths of both.",
    ),
    Flag(
        "review_outdated", "note", "The verdict has lapsed",
        "The result has changed since it was reviewed. Look at it again.",
    ),
)  # fmt: skip

FLAGS = {row.name: row for row in (*_LUNG, *_CHANGE, *_LIVER, *_STUDY)}


def flag(name: str, /, **seen: object) -> Flag:
    """Raise one of the table's flags.

    Parameters
    ----------
    name : str
        A key of `FLAGS`.
    **seen
        The values that its message quotes.

    Returns
    -------
    Flag
        That row of the table, with its message filled in.
    """
    return replace(FLAGS[name], message=FLAGS[name].message.format(**seen))


def needs_review(names: Iterable[str]) -> bool:
    """Tell whether a person should look at a result before its number is used.

    Parameters
    ----------
    names : iterable of str
        The names of its flags.

    Returns
    -------
    bool
        True if any of them is a doubt. A name that is not in the table counts as one.
    """
    return any(name not in FLAGS or FLAGS[name].kind == "doubt" for name in names)
