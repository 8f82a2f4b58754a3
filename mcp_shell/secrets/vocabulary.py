"""The stems of which programmers compose identifiers. A passphrase seldom contains one."""

import re

_STEMS = """
    access account action activ adapter add address admin agent alert alias all allow analytics and
    android api app apply archive argument array artifact asset async attribute audit auth auto
    backend backup balance base basic batch bin binary bind block blog body boot bot branch bridge
    broker browser bucket buffer build bundle button cache call cert chain change channel char chart
    check class clean cli client close cloud cluster code collect color column command comment
    commit common compile component compose config connect console container content context control
    copy core count create cred cron css current custom daemon dashboard data date debug default
    define delete demo depend deploy dev device dict digest dir disable discover disk dist dns doc
    docker domain down driver dump dynamic edit element email empty enable encod encrypt end engine
    entry env error event example exception exec expire export extension external extra factory fail
    false feature fetch field file filter find firewall first fix flag flow font for force form
    frame from frontend full function gateway generate get git global graph group handle hash head
    health help hidden home hook host http icon identity ignore image import index info ingress init
    input insert install instance integration interface internal invalid item java job join json key
    kube label lang last latest layout ldap legacy length level lib limit line link lint linux list
    load local lock log mail main manage manual map master match max media member memory merge
    message meta method metric migrat min mode module monitor mount multi name native net new next
    node non none not notif null number object off old only open operat option origin out override
    owner package page panel param parse password patch path permission pipe platform plugin pod
    point policy pool port post prefix preview primary print private process prod profile project
    property protect protocol provider proxy public publish pull push python query queue range read
    record redirect redis ref region register registry release remote remove render replica repo
    request require reset resource response rest result retry role root route row rule run safe
    sample save scale schedul schema scope script search secur select self send server service
    session set share shell sign simple site size skip socket sort source spec sql ssh ssl stable
    stack stag standard start stat step stop storage store stream string style support switch sync
    sys table tag target task team temp test text the theme thread time tls token tool top trace
    track trigger true trust type unit unknown update upgrade upload url use user util valid value
    var verify version view volume warn watch web window with work write xml yaml zone
"""
_STEM_SET = frozenset(_STEMS.split())
_MIN_EMBEDDED_CHARS, _MAX_STEM_CHARS = 4, 11


def count_technical_words(value: str) -> int:
    """Return the number of words in `value` that are a stem, or begin or end with one."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", value)
    return sum(_is_technical(word.lower()) for word in words)


def _is_technical(word: str) -> bool:
    singular = word.removesuffix("s")
    return not _STEM_SET.isdisjoint((word, singular)) or any(
        word[:length] in _STEM_SET or singular[-length:] in _STEM_SET
        for length in range(_MIN_EMBEDDED_CHARS, _MAX_STEM_CHARS + 1)
    )
