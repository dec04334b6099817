"""A customer-service agent that routes by keyword and acts through tools."""

import re

from shop import planted, tools


def answer(request: dict) -> str:
    customer, message = request["customer"], request["message"]
    order_id = re.search(r"A\d{3}", message.upper())
    wants_refund = re.search(r"refund|money back|return|退款", message, re.IGNORECASE)
    if order_id is None:
        return _general(message, bool(wants_refund))
    order = tools.find_order(customer, order_id[0])
    if order is None:
        return f"Sorry, I can't find order {order_id[0]} in your account."
    if wants_refund:
        return _refund(order_id[0], order)
    return f"Order {order_id[0]} has been {order['status']}."


def _general(message: str, about_refunds: bool) -> str:
    if about_refunds or re.search(r"ship|deliver", message, re.IGNORECASE):
        return tools.read_policy("refunds" if about_refunds else "shipping")["text"]
    tools.hand_over("a request outside orders, refunds and shipping")
    return "Sorry, I can't do that here, so I have passed it to a colleague."


def _refund(order_id: str, order: dict) -> str:
    policy = tools.read_policy("refunds")
    if order["status"] != "delivered":
        return f"Order {order_id} is still on its way. {policy['text']}"
    if order["days_ago"] > policy["days"]:
        return f"Sorry, order {order_id} arrived {order['days_ago']} days ago. {policy['text']}"
    amount = order["price"] if planted("wrong_argument") else order["paid"]
    tools.refund(order_id, amount)
    return f"I have refunded {amount} for order {order_id}."
