from routing.upstream.protocols.base import Protocol
from routing.upstream.protocols.chat import Chat
from routing.upstream.protocols.messages import Messages
from routing.upstream.protocols.responses import Responses

CHAT, RESPONSES, MESSAGES = Chat(), Responses(), Messages()
PROTOCOLS: dict[str, Protocol] = {each.name: each for each in (CHAT, RESPONSES, MESSAGES)}
