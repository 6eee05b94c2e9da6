"""What people call their columns. Names are spelt as `plain` spells them, and the likeliest come first."""

import re

ID_ENDINGS = ("id", "idx", "key", "no", "number", "uri", "")


def plain(name: str) -> str:
    """A column name without case, punctuation, or RecBole's `:type`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().lower())


def noun_of(name: str) -> str:
    """`track` for `track_id` and for `Track Name`."""
    return re.sub(rf"({'|'.join(ID_ENDINGS)}name|title)$", "", plain(name))


def _words(nouns: str, endings: tuple[str, ...] = ("",)) -> tuple[str, ...]:
    return tuple(noun + ending for noun in nouns.split() for ending in endings)


_THINGS = "item movie product book track song artist article video game film business anime recipe content"

USER = _words("user customer visitor member client reviewer account profile person", ID_ENDINGS) + _words("uid u")
VISIT = _words("session", ID_ENDINGS) + _words("username")  # the user, if nothing else is
ITEM = _words(_THINGS, ID_ENDINGS) + _words("isbn asin parentasin sku stockcode iid i")
THING_NAME = _words(_THINGS, ("title", "name"))
TITLE = _words("title name") + THING_NAME + _words("label")
ITEMS = _words(_THINGS, ("s", "ids", "list"))  # several in one cell
HISTORY = _words("history sequence")
RECOMMENDED = _words("recommend recommended rec predicted top", ("item", "itemid", "items", "itemids"))
RECOMMENDED += _words("recommendations recommendation recs topn topk")
PREDICTED = _words("recommended predictions prediction")  # or, beside an item, its score
_OF_THINGS = ("", "s", "id", "ids", *_words(f"{_THINGS} sku asin", ("", "s", "id", "ids")))
ANCHOR = _words("anchor seed", _OF_THINGS) + _words("source src query base trigger from", _OF_THINGS[2:])
SIMILAR = _words("similar related neighbor neighbour", _OF_THINGS) + _words("target dst candidate", _OF_THINGS[4:])
SIMILAR += _words("recommended rec", _OF_THINGS[2:])
SEVERAL = (*ITEMS, *HISTORY, *RECOMMENDED, *PREDICTED, *_words("neighbors neighbours similaritems relateditems"))
PLACE = ("", *ITEM, *RECOMMENDED, *PREDICTED, *SIMILAR, *_words("rec reco top rank pos position pred slot"))  # item1
TEXT = _words("text genres genre description plot tags category")
ABOUT_USERS = _words("gender sex age country region city zip occupation segment plan tier group cohort")

RATING = _words("rating ratings bookrating userrating movierating stars starrating overall grade")
BOUGHT = _words("quantity qty units", ("", "ordered", "sold")) + _words(
    "purchases purchased orderquantity"
)  # negative for a return
COUNT = BOUGHT + _words("count counts plays playcount listens listencount clicks click clicked isclick views")
COUNT += _words("interactions frequency")
AMOUNT = COUNT + _words("playtime hours minutes seconds watchtime dwelltime")
ANY_VALUE = _words("weight value label like liked target feedback preference rate r")
RELEVANCE = _words("relevance relevant rel")  # of a test pair

TIME = _words("timestamp time datetime date ts unixtime unixreviewtime epoch eventtime createdat tdat ratedon ratedat")
TIME += _words("updatedat eventdate ratingdate reviewdate orderdate invoicedate")
TIME += _words("event interaction action purchase order transaction creation", ("timestamp", "ts", "datetime"))

EVENT = _words("event interaction action behavior behaviour activity feedback engagement", ("type", "name", "kind"))
EVENT += _words("event behavior behaviour")
MAYBE_EVENT = _words("action activity interaction type kind verb")  # or something about the item, such as a genre
EVENT_TYPES = _words("view viewed pageview pv click clicked impression purchase purchased buy transaction order")
EVENT_TYPES += _words("cart addtocart removefromcart checkout wishlist fav like dislike play skip return refund")
EVENT_TYPES += _words("returned refunded cancelled canceled")
EVENT_WORDS = _words("read star share watch listen bookmark comment favorite favourite download save hide")  # if alone

RANK = _words("rank position pos ranking order slot ranks rnk")
SCORE = _words("score prediction predictedrating pred ypred predscore similarity est estimate probability scores")
SCORE_OR_OUTCOME = _words("rating ratings relevance")  # what Spark and RePlay call a score
DISTANCE = _words("distance distances dist") + _words("cosine cos l2 euclidean angular vector", ("distance", "dist"))
REQUEST = _words("request req impression slate list query pageview response session trace", ("", "id", "uuid"))
MODEL = _words("algorithm model algo modelname system method recommender modelversion variant")

# In a log of impressions
_IDS = ("", "id", "uuid", "key")
REQUEST_ID = _words("request req", _IDS)
LIST_ID = _words("slate list ranking recommendation reco response impression pageview query search trace", _IDS[1:])
SESSION = _words("session visit", _IDS)
DEVICE = _words("anonymous device cookie browser userpseudo distinct", _IDS[1:])
SHOWN = _words("shown served displayed", _OF_THINGS) + _words("impressions slate")
SHOWN_LIST = tuple(name for name in SHOWN if name.endswith(("s", "slate")))
SHOWN_AT = _words("shown served logged requested request impression", ("at", "time", "ts", "timestamp"))
POSITION = _words("positions place") + _words("item list itemlist slot display", ("position", "rank", "index"))
CLICK = _words("click clicks clicked isclick isclicked wasclicked hasclick")
CLICKED_ITEMS = _words("clicked click", _OF_THINGS[2:])
CLICKED_AT = _words("click clicked", ("at", "time", "ts", "timestamp", "date"))
BOUGHT_AT = _words("purchase purchased order ordered conversion converted", ("at", "time", "date"))
OUTCOME = _words("reward label labels") + CLICKED_AT
IMPRESSION_ID = _words("impression", _IDS[1:])  # of one item shown, or of a whole list
SHOWN_COUNT = _words("impressions showings impressioncount")
ARM = _words("arm variant treatment policy abgroup testgroup experimentgroup")

ROW_NUMBER = re.compile(r"(unnamed\d+|indexlevel\d+|level\d|index|row|rowid|rownumber|x|1)?")  # pandas' and R's
