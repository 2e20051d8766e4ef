def posted(reply):
    """What a browser would post of the form in this reply, left as it is."""
    form = reply.context["adminform"].form
    return _sent({field.name: field.value() for field in form} | {"_shown": form.shown()})


def opened(client, url):
    return posted(client.get(url))


def errors_of(reply):
    return {} if reply.status_code == 302 else reply.context["adminform"].form.errors


def submit(client, url, /, **edits):
    """Post a form as the page shows it, with `edits`; return the errors."""
    return errors_of(client.post(url, _sent(opened(client, url) | edits)))


def _sent(values):
    return {name: value for name, value in values.items() if value is not None and value is not False}
