"""The picture and video formats that file names stand for. Content decides what a file is; a name is only a hint."""

_RAW = "3fr ari arw bay cap cr2 cr3 crw dcr dcs dng drf eip erf fff gpr iiq k25 kdc mdc mef mos mrw nef nrw orf pef"
_IMAGES = {
    "camera raw": _RAW + " ptx pxn raf rw2 rwl rwz sr2 srf srw x3f",
    "JPEG": "jpg jpeg jpe jfif jps mpo thm insp", "JPEG XL": "jxl", "JPEG XR": "jxr wdp hdp", "JPEG-LS": "jls",
    "JPEG 2000": "jp2 j2k j2c jpf jpx", "HEIF": "heic heif hif", "TIFF": "tif tiff", "BMP": "bmp dib",
    "Photoshop": "psd psb", "TGA": "tga tpic", "Cineon": "cin", "DPX": "dpx", "OpenEXR": "exr", "PCX": "pcx",
    "PNM": "pbm pgm ppm pnm pam pfm", "GIMP": "xcf", "Krita": "kra", "FlashPix": "fpx", "Photo CD": "pcd",
    "PICT": "pct pict", "DICOM": "dcm", "DjVu": "djvu", "BPG": "bpg", "FLIF": "flif", "QOI": "qoi", "SGI": "sgi",
    "QuickTake": "qtk", "Lytro": "lfp lfr", "Wavefront": "rla", "DirectDraw": "dds", "Mavica": "411",
}  # fmt: skip
_VIDEOS = {
    "MP4": "mp4 m4v f4v lrv insv 360", "QuickTime": "mov qt", "3GP": "3gp 3g2", "Matroska": "mkv", "WebM": "webm",
    "AVI": "avi divx", "Windows Media": "wmv asf wtv dvr-ms", "Flash video": "flv", "MXF": "mxf", "DV": "dv",
    "MPEG": "mpg mpeg m1v m2v vob vro tod ts mts m2ts m2t", "H.264": "h264 264", "HEVC": "h265 265 hevc",
    "IVF": "ivf", "Ogg video": "ogv ogm", "RealMedia": "rm rmvb", "Y4M": "y4m", "Motion JPEG": "mjpeg mjpg",
    "REDCODE raw": "r3d", "Blackmagic raw": "braw", "Canon raw video": "crm", "Nikon raw video": "nev",
    "Phantom": "cine", "Magic Lantern": "mlv", "Bink": "bik",
}  # fmt: skip
_EITHER = {"PNG": "png apng", "GIF": "gif", "WebP": "webp", "AVIF": "avif"}
_FORMATS = {
    suffix: (kind, name)
    for kind, formats in (("image", _IMAGES), ("video", _VIDEOS), (None, _EITHER))
    for name, suffixes in formats.items()
    for suffix in suffixes.split()
}


def _look_up(name: str) -> tuple[str | None, str | None]:
    stem, _, suffix = name.rpartition(".")
    return _FORMATS.get(suffix.lower() if stem else "", (None, None))


def kind_by_suffix(name: str) -> str | None:
    """ "image" or "video". None for an unknown suffix, and for a format that can be either."""
    return _look_up(name)[0]


def format_by_suffix(name: str) -> str | None:
    return _look_up(name)[1]


def likely_a_still(name: str) -> bool:
    kind, format_name = _look_up(name)
    return kind != "video" and format_name is not None
