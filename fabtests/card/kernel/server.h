/* Answers the processes of a run, and runs the card between their calls. */
#ifndef CARD_SERVER_H
#define CARD_SERVER_H

/* Processes can connect from then on. */
void server_listen(void);

/* Does what there is to do, and then waits a little. */
void server_step(void);

#endif
